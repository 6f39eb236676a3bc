{{- if .Values.scheduler.enabled }}
# The leader fills it, and an upgrade leaves what it wrote. It is here so that an uninstall takes it along.
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: {{ .Release.Namespace | quote }}
  name: {{ include "shim.usage" . }}
  labels: {{- include "shim.labels" (list . "scheduler") | nindent 4 }}
{{- end }}
