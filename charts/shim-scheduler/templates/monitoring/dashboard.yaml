{{- if .Values.grafanaDashboard.enabled }}
{{- $source := dict "type" "prometheus" "uid" "${source}" }}
{{- $panels := list }}
{{- range $number, $panel := include "shim.queries" (list . "files/panels.yaml") | fromYamlArray }}
{{- $targets := list }}
{{- range $legend, $query := $panel.queries }}
{{- $targets = dict "refId" (substr (len $targets) (len $targets | add1 | int) "ABCDEFGH") "expr" $query "legendFormat" $legend | append $targets }}
{{- end }}
{{- $place := dict "w" 8 "h" 8 "x" (mod $number 3 | mul 8) "y" (div $number 3 | mul 8) }}
{{- $fields := dict "defaults" (dict "unit" $panel.unit "min" 0) "overrides" list }}
{{- $panels = dict "id" (add1 $number) "type" "timeseries" "title" $panel.title "datasource" $source "gridPos" $place "fieldConfig" $fields "targets" $targets | append $panels }}
{{- end }}
{{- $name := include "shim.fullname" . }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "shim.metadata" (list . "grafana") | nindent 2 }}
    {{- with .Values.grafanaDashboard.labels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  {{ $name }}.json: |
    {
      "uid": "shim-{{ sha256sum $name | trunc 12 }}",
      "title": "{{ $name }}",
      "tags": ["shim-scheduler"],
      "schemaVersion": 39,
      "refresh": "30s",
      "time": {"from": "now-3h", "to": "now"},
      "templating": {"list": [{"name": "source", "label": "Data source", "type": "datasource", "query": "prometheus"}]},
      "panels": {{ toJson $panels }}
    }
{{- end }}
