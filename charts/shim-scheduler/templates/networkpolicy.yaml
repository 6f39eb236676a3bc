{{- $policy := include "shim.networkPolicy" . | fromYaml }}
{{- $namespaces := prepend ($policy.allowedNamespaces | default list) .Release.Namespace | uniq }}
{{- range $name, $port := dict "scheduler" 9080 "agent" 9081 "admission" 9082 }}
{{- if and $policy.enabled (get $.Values $name).enabled }}
{{- $part := list $ $name }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "shim.metadata" $part | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "shim.selector" $part | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: {{ $port }}}]
      from:
        - namespaceSelector:
            matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: {{ toJson $namespaces }}}]
    {{- if eq $name "admission" }}
    # From anywhere, because no selector can name the API server.
    - ports: [{port: 9443}]
    {{- end }}
{{- end }}
{{- end }}
