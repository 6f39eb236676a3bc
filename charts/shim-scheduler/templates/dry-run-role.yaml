{{- if .Values.dryRunRole.enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "shim.clusterMetadata" (list . "dry-run") | nindent 2 }}
rules:
  {{- include "shim.readRules" "list" | nindent 2 }}
  - {apiGroups: [""], resources: [limitranges], verbs: [list]}
  - {apiGroups: [apps], resources: [deployments], verbs: [list]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaimtemplates], verbs: [list]}
  # The leaders publish their settings on Leases.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
  # By name, because other ConfigMaps often hold secrets.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: {{ concat (list "yunikorn-defaults" "yunikorn-configs" (include "shim.lastGood" .) (include "shim.usage" .)) .Values.configMaps | uniq | toJson }}
    verbs: [list]
{{- end }}
