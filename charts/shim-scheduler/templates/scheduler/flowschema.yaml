{{- if .Values.scheduler.enabled }}
{{- $part := list . "scheduler" }}
# Without this, the Lease's renewals would queue behind the scheduler's own binds.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {{- include "shim.clusterMetadata" $part | nindent 2 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: {{ include "shim.name" $part }}, namespace: {{ .Release.Namespace | quote }}}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: {{ list .Release.Namespace "kube-system" | uniq | toJson }}
          verbs: [get, create, update]
{{- end }}
