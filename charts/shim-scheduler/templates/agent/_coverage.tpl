{{/* The scheduler's flag that names the nodes on which aligned pods wait for a report. Empty for no node. */}}
{{- define "shim.requireTopology" -}}
{{- $wanted := .Values.scheduler.requireTopology }}
{{- if kindIs "invalid" $wanted }}
{{- if .Values.agent.enabled }}--require-topology={{ include "shim.agentNodes" .Values.agent }}{{ end }}
{{- else if $wanted }}--require-topology={{ if kindIs "string" $wanted }}{{ $wanted }}{{ end }}
{{- end }}
{{- end }}

{{/* The agent's nodes in kubectl's selector syntax. That has no "or", so an affinity with several terms is left out. */}}
{{- define "shim.agentNodes" -}}
{{- $clauses := list }}
{{- range $key, $value := .nodeSelector }}{{ $clauses = append $clauses (print $key "=" $value) }}{{ end }}
{{- $terms := dig "nodeAffinity" "requiredDuringSchedulingIgnoredDuringExecution" "nodeSelectorTerms" list (.affinity | default dict) }}
{{- if eq (len $terms) 1 }}
{{- range (first $terms).matchExpressions }}
{{- $set := printf "%s %s (%s)" .key (lower .operator) (join "," .values) }}
{{- $clauses = append $clauses (get (dict "In" $set "NotIn" $set "Exists" .key "DoesNotExist" (print "!" .key)) .operator) }}
{{- end }}
{{- end }}
{{- compact $clauses | join "," }}
{{- end }}
