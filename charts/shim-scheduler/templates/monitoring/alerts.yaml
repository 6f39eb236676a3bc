{{- if .Values.alerts.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "shim.metadata" (list . "alerts") | nindent 2 }}
    {{- with .Values.alerts.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  groups:
    {{- range $part, $rules := include "shim.queries" (list . "files/alerts.yaml") | fromYaml }}
    {{- if (get $.Values $part).enabled }}
    - name: {{ include "shim.name" (list $ $part) }}
      rules: {{- toYaml $rules | nindent 8 }}
    {{- end }}
    {{- end }}
{{- end }}
