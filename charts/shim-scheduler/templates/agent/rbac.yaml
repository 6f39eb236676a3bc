{{- if .Values.agent.enabled }}
{{- $part := list . "agent" }}
{{- include "shim.account" $part }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "shim.clusterMetadata" $part | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [watch, patch]}
  - {apiGroups: [""], resources: [nodes/configz], verbs: [get]}
  {{- if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [{{ include "shim.name" $part }}]
    verbs: [use]
  {{- end }}
---
# RBAC cannot limit an agent to one annotation, or to its own node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "shim.clusterMetadata" $part | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
    - name: by-the-agent
      expression: request.userInfo.username == "{{ include "shim.user" $part }}"
  variables:
    - {name: before, expression: "oldObject.metadata.?annotations.orValue({})"}
    - {name: after, expression: "object.metadata.?annotations.orValue({})"}
  validations:
    - message: an agent may change only its own node
      reason: Forbidden
      expression: >-
        request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([]) == [object.metadata.name]
    - message: an agent may change only the annotation shim-scheduler/topology
      reason: Forbidden
      expression: >-
        object.?spec == oldObject.?spec &&
        {{- range list "labels" "finalizers" "ownerReferences" "generateName" }}
        object.metadata.?{{ . }} == oldObject.metadata.?{{ . }} &&
        {{- end }}
        variables.before.all(key, key == "shim-scheduler/topology" || key in variables.after) &&
        variables.after.all(key, key == "shim-scheduler/topology" ||
          (key in variables.before && variables.before[key] == variables.after[key]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- include "shim.clusterMetadata" $part | nindent 2 }}
spec:
  policyName: {{ include "shim.name" $part }}
  validationActions: [Deny]
{{- end }}
