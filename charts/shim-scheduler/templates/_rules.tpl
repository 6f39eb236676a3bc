{{/* Rules that grant the given verbs on every kind that scheduling reads (Profile.kinds). */}}
{{- define "shim.readRules" -}}
- apiGroups: [""]
  resources: [namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods, replicationcontrollers, resourcequotas, services]
  verbs: [{{ . }}]
- {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [{{ . }}]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [{{ . }}]}
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, devicetaintrules, resourceclaims, resourceslices]
  verbs: [{{ . }}]
- {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [{{ . }}]}
- {apiGroups: [scheduling.k8s.io, scheduling.volcano.sh, scheduling.x-k8s.io], resources: [podgroups], verbs: [{{ . }}]}
- apiGroups: [storage.k8s.io]
  resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
  verbs: [{{ . }}]
- {apiGroups: [topology.node.k8s.io], resources: [noderesourcetopologies], verbs: [{{ . }}]}
{{- end }}
