{{- if .Values.scheduler.enabled }}
{{- $part := list . "scheduler" }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "shim.metadata" $part | nindent 2 }}
spec:
  replicas: {{ .Values.scheduler.replicas }}
  # A replica is ready once its cache is warm, so there is always one to take over.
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
            - run
            - --listen={{ include "shim.host" . }}:9080
            - --lease={{ include "shim.name" $part }}
            {{- include "shim.sharedArgs" . | nindent 12 }}
            - --scoring={{ .Values.scheduler.scoring }}
            {{- if .Values.scheduler.admitVolcanoGroups }}
            - --admit-volcano-groups
            {{- end }}
            {{- if .Values.admission.enabled }}
            - --trust-user-info
            {{- end }}
            {{- with .Values.scheduler.nodePool }}
            - {{ printf "--node-selector=%s" . | quote }}
            {{- end }}
            {{- with include "shim.requireTopology" . }}
            - {{ quote . }}
            {{- end }}
            {{- if kindIs "slice" .Values.scheduler.topologyLevels }}
            - {{ printf "--topology-levels=%s" (join "," .Values.scheduler.topologyLevels) | quote }}
            {{- end }}
            {{- range .Values.scheduler.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          ports:
            - {name: http, containerPort: 9080}
---
{{ include "shim.budget" $part }}
---
apiVersion: v1
kind: Service
metadata: {{- include "shim.metadata" $part | nindent 2 }}
spec:
  selector: {{- include "shim.selector" $part | nindent 4 }}
  ports:
    - {name: http, port: 9080, targetPort: http}
{{- end }}
