{{- if .Values.agent.enabled }}
{{- $part := list . "agent" }}
{{- $kubelet := .Values.agent.kubelet }}
{{- /* The kubelet replaces its state files, so it takes their folder. device-plugins is here whatever its root is. */}}
{{- $wanted := list (dict "path" $kubelet.dir "type" "Directory") }}
{{- $wanted = append $wanted (dict "path" "/var/lib/kubelet/device-plugins" "type" "Directory") }}
{{- /* The file alone: its folder often holds the node's credentials. */}}
{{- with $kubelet.config }}{{ $wanted = append $wanted (dict "path" . "type" "File") }}{{ end }}
{{- $dropIns := dict "/etc/kubernetes/kubelet/config.json" "/etc/kubernetes/kubelet/config.json.d" "/etc/kubernetes/kubelet.conf" "/etc/openshift/kubelet.conf.d" }}
{{- with $kubelet.configDir | default (get $dropIns $kubelet.config) }}
{{- $wanted = append $wanted (dict "path" . "type" "DirectoryOrCreate") }}
{{- end }}
{{- $hostPaths := list }}
{{- range $wanted }}
{{- if not (hasPrefix (print $kubelet.dir "/") .path) }}{{ $hostPaths = append $hostPaths . }}{{ end }}
{{- end }}
{{- /*
A cover needs its folder to exist, and every kubelet makes only these. The cover of any other is an empty folder inside
it, so that the kubelet makes both.
*/}}
{{- $alwaysThere := list "pods" "plugins" "plugins_registry" }}
{{- $madeFiles := $kubelet.hiddenFiles | default list | uniq }}
{{- $hiddenFiles := $madeFiles }}
{{- if .Capabilities.APIVersions.Has "machineconfiguration.openshift.io/v1" }}
{{- $hiddenFiles = append $hiddenFiles "config.json" }}{{/* the cluster's pull secret */}}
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
      {{- with $madeFiles }}
      {{- /* A cover needs its file to exist, and the kubelet makes a file only if some container mounts it. */}}
      initContainers:
        - {{ pick (include "shim.container" $part | fromYaml) "image" "imagePullPolicy" "resources" "securityContext" | toYaml | indent 10 | trim }}
          name: make-hidden-files
          args: [--version]
          volumeMounts:
            {{- range $number, $_ := . }}
            - {name: made-{{ $number }}, mountPath: /made-{{ $number }}, readOnly: true}
            {{- end }}
      {{- end }}
      containers:
        - {{ include "shim.container" $part | indent 10 | trim }}
          args:
            - agent
            - --listen={{ include "shim.host" . }}:9081
            - --kubelet-url=https://$(HOST_IP):{{ $kubelet.port | default 10250 }}
            - --kubelet-reader={{ .Release.Namespace }}/{{ include "shim.name" (list . "configz") }}
            - {{ print "--kubelet-dir=" $kubelet.dir | quote }}
            {{- with $kubelet.config }}
            - {{ print "--kubelet-config=" . | quote }}
            {{- end }}
            {{- with $kubelet.configDir }}
            - {{ print "--kubelet-config-dir=" . | quote }}
            {{- end }}
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
          ports:
            - {name: http, containerPort: 9081}
          volumeMounts:
            {{- range $number, $host := $hostPaths }}
            - {name: host-{{ $number }}, mountPath: {{ quote $host.path }}, readOnly: true, mountPropagation: HostToContainer}
            {{- end }}
            {{- range $number, $name := $kubelet.hidden }}
            - name: hidden{{ if not (has $name $alwaysThere) }}-{{ $number }}{{ end }}
              mountPath: {{ print $kubelet.dir "/" $name | quote }}
              readOnly: true
            {{- end }}
            {{- range uniq $hiddenFiles }}
            - {name: hidden-file, mountPath: {{ print $kubelet.dir "/" . | quote }}, readOnly: true}
            {{- end }}
      volumes:
        {{- if $hiddenFiles }}
        - {name: hidden-file, hostPath: {path: /dev/null, type: CharDevice}}
        {{- end }}
        {{- range $number, $host := $hostPaths }}
        - {name: host-{{ $number }}, hostPath: {{ toJson $host }}}
        {{- end }}
        {{- range $number, $name := $kubelet.hidden }}
        {{- if not (has $name $alwaysThere) }}
        - name: hidden-{{ $number }}
          hostPath: {path: {{ print $kubelet.dir "/" $name "/.shim-empty" | quote }}, type: DirectoryOrCreate}
        {{- end }}
        {{- end }}
        {{- range $number, $name := $madeFiles }}
        - {name: made-{{ $number }}, hostPath: {path: {{ print $kubelet.dir "/" $name | quote }}, type: FileOrCreate}}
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
