{{- if .Values.scheduler.enabled }}
{{- $part := list . "scheduler" }}
{{- /* Of two releases with one scheduler name, the second would only stand by. Say so now, where Helm can look. */}}
{{- range $other := (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" "").items }}
{{- range dig "metadata" "annotations" "shim-scheduler/names" "" $other | splitList "," }}
{{- if and (has . $.Values.schedulerNames) (ne $other.metadata.name (include "shim.name" $part)) }}
{{- fail (printf "%s already schedules the pods of %q: give this release other schedulerNames" $other.metadata.name .) }}
{{- end }}
{{- end }}
{{- end }}
{{- include "shim.account" $part }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "shim.clusterMetadata" $part | nindent 2 }}
  annotations:
    shim-scheduler/names: {{ join "," .Values.schedulerNames | quote }}
rules:
  {{- include "shim.readRules" "list, watch" | nindent 2 }}
  # get: what became of a bind. create and delete: the placeholders of gangs.
  - {apiGroups: [""], resources: [pods], verbs: [get, create, delete]}
  - {apiGroups: [""], resources: [pods/binding, pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [get, patch]}
  # create and delete: the claims for extended resources. Kubernetes 1.36 and later also ask for resourceclaims/binding.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, create, patch, delete]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status], verbs: [patch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/binding], verbs: [patch, update]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  - {apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io], resources: [podgroups], verbs: [get]}
  - {apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io], resources: [podgroups/status], verbs: [patch]}
  {{- if .Values.scheduler.admitVolcanoGroups }}
  # Volcano's definition has no status subresource.
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [get, patch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "shim.metadata" $part | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: {{ toJson .Values.configMaps }}, verbs: [list, watch]}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ include "shim.lastGood" . }}, {{ include "shim.usage" . }}]
    verbs: [get, patch]
  # RBAC cannot limit a creation to one name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "shim.name" $part }}]
    verbs: [get, update]
{{- end }}
