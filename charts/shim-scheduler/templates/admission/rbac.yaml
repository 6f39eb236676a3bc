{{- if .Values.admission.enabled }}
{{- $part := list . "admission" }}
{{- include "shim.account" $part }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "shim.clusterMetadata" $part | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  # To read who submitted the owner of what an operator makes.
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [argoproj.io], resources: [cronworkflows, workflows], verbs: [get]}
  - {apiGroups: [batch.volcano.sh], resources: [cronjobs, jobs], verbs: [get]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [get]}
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, mxjobs, notebooks, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [get]
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [get]}
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs, rayservices], verbs: [get]}
  - {apiGroups: [sparkoperator.k8s.io], resources: [scheduledsparkapplications, sparkapplications], verbs: [get]}
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [get]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ include "shim.name" $part }}]
    verbs: [list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "shim.metadata" $part | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: {{ append .Values.configMaps (include "shim.lastGood" .) | toJson }}
    verbs: [list, watch]
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ include "shim.name" $part }}], verbs: [list, watch, patch]}
{{- end }}
