{{- if .Values.agent.enabled }}
{{- /* A kubelet with a self-signed certificate cannot be verified. It is shown this account's token, not the agent's. */}}
{{- $agent := include "shim.name" (list . "agent") }}
{{- $reader := list . "configz" }}
{{- $name := include "shim.name" $reader }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "shim.metadata" $reader | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "shim.clusterMetadata" $reader | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes/configz], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "shim.clusterMetadata" $reader | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "shim.metadata" (list . "agent") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [serviceaccounts/token], resourceNames: [{{ $name }}], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "shim.metadata" (list . "agent") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $agent }}}
subjects:
  - {kind: ServiceAccount, name: {{ $agent }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
