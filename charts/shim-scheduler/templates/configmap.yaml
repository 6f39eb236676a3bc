{{- if and .Values.scheduler.enabled (not .Values.queues) }}{{ include "shim.checkQueuesAreKept" . }}{{ end }}
{{- if or .Values.queues .Values.settings }}
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: {{ .Release.Namespace | quote }}
  name: {{ first .Values.configMaps | quote }}
  labels: {{- include "shim.labels" (list . "scheduler") | nindent 4 }}
data:
  {{- range $key, $value := .Values.settings }}
  {{ quote $key }}: {{ include "shim.text" $value | quote }}
  {{- end }}
  {{- with .Values.queues }}
  {{- $key := get ($.Values.settings | default dict) "service.policyGroup" | default "queues" | printf "%v.yaml" }}
  {{- $text := kindIs "string" . | ternary . (toYaml .) }}
  {{- include "shim.checkQueues" $ }}
  {{- include "shim.checkShadowing" (list $ $key $text) }}
  {{- dict $key $text | toYaml | nindent 2 }}
  {{- end }}
{{- end }}
