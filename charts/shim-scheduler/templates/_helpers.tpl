{{/* Helpers that take a list want the root context, then a part: scheduler, agent or admission. */}}

{{/* A Service's name starts with a letter, and has 63 characters at most, with "-admission". */}}
{{- define "shim.fullname" -}}
{{- $name := .Release.Name | replace "." "-" -}}
{{- $name = contains .Chart.Name $name | ternary $name (printf "%s-%s" $name .Chart.Name) -}}
{{- regexMatch "^[0-9]" $name | ternary (print "shim-" $name) $name | trunc 53 | trimAll "-" -}}
{{- end }}

{{- define "shim.name" -}}
{{- include "shim.fullname" (first .) }}{{ if ne (last .) "scheduler" }}-{{ last . }}{{ end -}}
{{- end }}

{{/* As last_good_name() in shim/queues/last_good.py. */}}
{{- define "shim.lastGood" -}}
{{ regexReplaceAll "[-.]+$" (first .Values.schedulerNames | trunc 200) "" }}-last-good-queues
{{- end }}

{{/* As usage_name() in shim/cache/usage_record.py. */}}
{{- define "shim.usage" -}}
{{ include "shim.lastGood" . | trimSuffix "-last-good-queues" }}-usage
{{- end }}

{{- define "shim.user" -}}
system:serviceaccount:{{ (first .).Release.Namespace }}:{{ include "shim.name" . }}
{{- end }}

{{/* The webhook knows a scheduler's own pods by the first label, so it is the same in every release. */}}
{{- define "shim.selector" -}}
app.kubernetes.io/name: shim-scheduler
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "shim.labels" -}}
{{ include "shim.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "shim.clusterMetadata" -}}
name: {{ include "shim.name" . }}
labels: {{- include "shim.labels" . | nindent 2 }}
{{- end }}

{{- define "shim.metadata" -}}
namespace: {{ (first .).Release.Namespace | quote }}
{{ include "shim.clusterMetadata" . }}
{{- end }}

{{/* A part's ServiceAccount, bound to the ClusterRole of its name and, but for the agent, to the Role. */}}
{{- define "shim.account" -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "shim.metadata" . | nindent 2 }}
{{- range $kind := eq (last .) "agent" | ternary (list "ClusterRole") (list "ClusterRole" "Role") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- include (eq $kind "Role" | ternary "shim.metadata" "shim.clusterMetadata") $ | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ include "shim.name" $ }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "shim.name" $ }}, namespace: {{ (first $).Release.Namespace | quote }}}
{{- end }}
{{- end }}

{{/* A pod template, as far as the parts share it. It ends inside `spec`. */}}
{{- define "shim.pod" -}}
{{- $root := first . }}
{{- $values := get $root.Values (last .) -}}
metadata:
  {{- /* No mesh: its sidecar would connect from loopback, which the dashboard trusts. */}}
  labels: {{- include "shim.labels" . | nindent 4 }}
    sidecar.istio.io/inject: "false"
    istio.io/dataplane-mode: none
    kuma.io/sidecar-injection: disabled
  {{- $noSidecar := dict "sidecar.istio.io/inject" "false" "linkerd.io/inject" "disabled" "consul.hashicorp.com/connect-inject" "false" }}
  annotations: {{- merge (dict) ($values.podAnnotations | default dict) $noSidecar | toYaml | nindent 4 }}
spec:
  serviceAccountName: {{ include "shim.name" . }}
  enableServiceLinks: false
  {{- with $root.Values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  {{- range $key, $value := pick $values "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
  {{- if $value }}
  {{- dict $key $value | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
  {{- if and (not $values.affinity) (ne (last .) "agent") }}
  affinity:
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            labelSelector:
              matchLabels: {{- include "shim.selector" . | nindent 16 }}
  {{- end }}
{{- end }}

{{- define "shim.container" -}}
{{- $root := first . }}
{{- $image := $root.Values.image }}
{{- $missing := "image.repository is required: build the Dockerfile, push the image and name it (docs/operations.md)" -}}
name: {{ last . }}
image: "{{ required $missing $image.repository }}:{{ include "shim.text" ($image.tag | default $root.Chart.AppVersion) }}"
imagePullPolicy: {{ $image.pullPolicy }}
resources: {{- (get $root.Values (last .)).resources | default dict | toYaml | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
startupProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 90
livenessProbe:
  httpGet: {path: /healthz, port: http}
  timeoutSeconds: 10
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: http}
  periodSeconds: 5
  timeoutSeconds: 5
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "shim.budget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "shim.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "shim.selector" . | nindent 6 }}
{{- end }}

{{/* The flags on which the scheduler and the webhook must agree. */}}
{{- define "shim.sharedArgs" -}}
- --namespace={{ .Release.Namespace }}
{{- range .Values.schedulerNames }}
- --scheduler-name={{ . }}
{{- end }}
{{- range .Values.configMaps }}
- --config-map={{ . }}
{{- end }}
{{- end }}

{{/* The values of the NetworkPolicy, as YAML. `helm upgrade --reuse-values` can leave them out. */}}
{{- define "shim.networkPolicy" -}}
{{ .Values.networkPolicy | default (dict "enabled" true) | toYaml }}
{{- end }}

{{- define "shim.host" -}}
{{ eq .Values.listenHost "::" | ternary "[::]" .Values.listenHost }}
{{- end }}

{{/* Helm reads a number in a file as a float, and would print 1000660000 as 1.00066e+09. */}}
{{- define "shim.text" -}}
{{ if kindIs "float64" . }}{{ int64 . }}{{ else }}{{ . }}{{ end }}
{{- end }}

{{/* The label matchers of a part's series. kube-scheduler has metrics of the same names. */}}
{{- define "shim.series" -}}
namespace="{{ (first .).Release.Namespace }}",job="{{ include "shim.name" . }}"
{{- end }}

{{/* The named file of queries, with $scheduler, $agent and $admission replaced by those matchers. */}}
{{- define "shim.queries" -}}
{{- $root := first . }}
{{- $text := $root.Files.Get (last .) }}
{{- range list "scheduler" "agent" "admission" }}
{{- $text = replace (print "$" .) (include "shim.series" (list $root .)) $text }}
{{- end }}
{{- $text }}
{{- end }}
