{{- if contains "-gke" .Capabilities.KubeVersion.Version }}
# GKE admits pods of the system priority classes only in a namespace with a quota that names them.
apiVersion: v1
kind: ResourceQuota
metadata: {{- include "shim.metadata" (list . "critical") | nindent 2 }}
spec:
  hard: {pods: 1M}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}
{{- end }}
