{{- if .Values.scheduler.enabled }}
{{- $leases := list }}
{{- range .Values.schedulerNames }}
{{- $leases = regexReplaceAll "[-.]+$" (print "shim-scheduler." . | trunc 253) "" | append $leases }}
{{- end }}
{{- $holder := list . "names" }}
{{- $reader := list . "record" }}
# Each scheduler name has one Lease in the whole cluster. It is in kube-system, where no tenant can write.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "shim.clusterMetadata" $holder | nindent 2 }}
  namespace: kube-system
rules:
  # RBAC cannot limit a creation to one name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: {{ toJson $leases }}, verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "shim.clusterMetadata" $holder | nindent 2 }}
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "shim.name" $holder }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "shim.fullname" . }}, namespace: {{ .Release.Namespace | quote }}}
---
# Whatever its own rights, a second scheduler must see that the name is taken, and a dry run how this one is set.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "shim.clusterMetadata" $reader | nindent 2 }}
  namespace: kube-system
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: {{ toJson $leases }}, verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "shim.clusterMetadata" $reader | nindent 2 }}
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "shim.name" $reader }}}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
{{- end }}
