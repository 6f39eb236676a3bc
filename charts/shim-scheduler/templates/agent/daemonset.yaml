{{- if .Values.agent.enabled }}
{{- $part := list . "agent" }}
{{- $kubelet := .Values.agent.kubelet }}
{{- /* Folders, never files: the kubelet replaces its files. It keeps device-plugins here whatever its root is. */}}
{{- $wanted := list $kubelet.dir "/var/lib/kubelet/device-plugins" $kubelet.configDir }}
{{- with $kubelet.config }}{{ $wanted = append $wanted (dir .) }}{{ end }}
{{- $folders := list }}
{{- range $folder := $wanted | compact | uniq }}
{{- $covered := false }}
{{- range compact $wanted }}{{ $covered = or $covered (hasPrefix (print . "/") $folder) }}{{ end }}
{{- if not $covered }}{{ $folders = append $folders $folder }}{{ end }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "shim.metadata" $part | nindent 2 }}
spec:
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  selector:
    matchLabels: {{- include "shim.selector" $part | nindent 6 }}
  template:
    {{- include "shim.pod" $part | nindent 4 }}
      securityContext:
        runAsUser: 0  # the owner of the kubelet's files
        {{- with .Values.agent.seLinuxType }}
        seLinuxOptions: {type: {{ quote . }}}
        {{- end }}
      containers:
        - {{ include "shim.container" $part | indent 10 | trim }}
          args:
            - agent
            - --listen={{ include "shim.host" . }}:9081
            - {{ print "--kubelet-dir=" $kubelet.dir | quote }}
            {{- with $kubelet.config }}
            - {{ print "--kubelet-config=" . | quote }}
            {{- end }}
            {{- with $kubelet.configDir }}
            - {{ print "--kubelet-config-dir=" . | quote }}
            {{- end }}
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          ports:
            - {name: http, containerPort: 9081}
          volumeMounts:
            {{- range $number, $folder := $folders }}
            - {name: host-{{ $number }}, mountPath: {{ quote $folder }}, readOnly: true, mountPropagation: HostToContainer}
            {{- end }}
            {{- range $kubelet.hidden }}
            - {name: hidden, mountPath: {{ print $kubelet.dir "/" . | quote }}, readOnly: true}
            {{- end }}
      volumes:
        {{- range $number, $folder := $folders }}
        - {name: host-{{ $number }}, hostPath: {path: {{ quote $folder }}, type: Directory}}
        {{- end }}
        - {name: hidden, emptyDir: {}}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: v1
kind: Service
metadata: {{- include "shim.metadata" $part | nindent 2 }}
spec:
  clusterIP: None
  selector: {{- include "shim.selector" $part | nindent 4 }}
  ports:
    - {name: http, port: 9081, targetPort: http}
{{- end }}
{{- end }}
