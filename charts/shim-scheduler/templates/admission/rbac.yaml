{{- if .Values.admission.enabled }}
{{- $part := list . "admission" }}
{{- include "shim.account" $part }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "shim.clusterMetadata" $part | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ include "shim.name" $part }}]
    verbs: [list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "shim.metadata" $part | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: {{ toJson .Values.configMaps }}, verbs: [list, watch]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ include "shim.name" $part }}], verbs: [list, watch, patch]}
{{- end }}
