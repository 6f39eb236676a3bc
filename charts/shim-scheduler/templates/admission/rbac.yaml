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
  - apiGroups:
      [argoproj.io, batch.volcano.sh, jobset.x-k8s.io, kubeflow.org, leaderworkerset.x-k8s.io, ray.io,
       sparkoperator.k8s.io, trainer.kubeflow.org]
    resources:
      [cronjobs, cronworkflows, jaxjobs, jobs, jobsets, leaderworkersets, mpijobs, mxjobs, notebooks, paddlejobs,
       pytorchjobs, rayclusters, rayjobs, rayservices, scheduledsparkapplications, sparkapplications, tfjobs,
       trainjobs, workflows, xgboostjobs]
    verbs: [get]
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
