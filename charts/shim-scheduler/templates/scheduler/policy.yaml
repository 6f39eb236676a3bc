{{- if .Values.scheduler.enabled }}
{{- $part := list . "scheduler" }}
# The scheduler believes what it wrote on a pod as it bound it. A Binding passes this policy by, and nothing else does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "shim.clusterMetadata" $part | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/status]}
  matchConditions:
    - name: bound-pods-of-ours
      expression: >-
        object.spec.?schedulerName.orValue("") in {{ toJson .Values.schedulerNames }} &&
        object.spec.?nodeName.orValue("") != ""
  validations:
    {{- range list "shim-scheduler/queue" "shim-scheduler/allocation" }}
    - message: only the scheduler writes the annotation {{ . }} of a pod that has a node
      reason: Forbidden
      expression: >-
        object.metadata.?annotations[?"{{ . }}"].orValue("") ==
        (request.operation == "CREATE" ? "" : oldObject.metadata.?annotations[?"{{ . }}"].orValue(""))
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- include "shim.clusterMetadata" $part | nindent 2 }}
spec:
  policyName: {{ include "shim.name" $part }}
  validationActions: [Deny]
{{- end }}
