{{- if .Values.admission.enabled }}
{{- $part := list . "admission" }}
{{- if not .Values.scheduler.enabled }}
{{- fail "admission.enabled needs scheduler.enabled: the pods that it routes would wait for ever" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "shim.metadata" $part | nindent 2 }}
spec:
  replicas: {{ .Values.admission.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "shim.selector" $part | nindent 6 }}
  template:
    {{- include "shim.pod" $part | nindent 4 }}
      securityContext: {runAsNonRoot: true}
      containers:
        - {{ include "shim.container" $part | indent 10 | trim }}
          args:
            - admission
            - --listen={{ include "shim.host" . }}:9082
            - --webhook-listen={{ include "shim.host" . }}:9443
            - --name={{ include "shim.name" $part }}
            - --trusted-user={{ include "shim.user" (list . "scheduler") }}
            {{- include "shim.sharedArgs" . | nindent 12 }}
            {{- with .Values.scheduler.nodePool }}
            - {{ printf "--node-selector=%s" . | quote }}
            {{- end }}
          ports:
            - {name: http, containerPort: 9082}
            - {name: webhook, containerPort: 9443}
          lifecycle:
            preStop: {sleep: {seconds: 5}}  # until the Service has dropped this replica
---
{{ include "shim.budget" $part }}
---
apiVersion: v1
kind: Service
metadata: {{- include "shim.metadata" $part | nindent 2 }}
spec:
  selector: {{- include "shim.selector" $part | nindent 4 }}
  ports:
    - {name: http, port: 9082, targetPort: http}
    - {name: webhook, port: 443, targetPort: webhook}
{{- end }}
