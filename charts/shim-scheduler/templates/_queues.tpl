{{/* What Helm can tell of the queues by itself. It refuses only what `shim check` refuses, which finds more. */}}

{{- define "shim.checkQueues" -}}
{{- $text := kindIs "string" .Values.queues | ternary .Values.queues (toYaml .Values.queues) }}
{{- /* Helm's reader takes UTF-16, but writes it garbled. */}}
{{- if contains "\x00" $text }}{{ include "shim.refuseQueues" (list "the file" "is not UTF-8; save it as UTF-8") }}{{ end }}
{{- /* Helm's reader stumbles over some of what may come before the first key. */}}
{{- $text = regexReplaceAll `\A\x{feff}?(\s*(#[^\r\n]*|%[^\r\n]*|---[ \t]*)[\r\n])*` $text "" }}
{{- if not (regexMatch `\A\s*none(\s|#[^\n]*)*\z` $text) }}
{{- $file := fromYaml $text }}
{{- with $file.Error }}{{ include "shim.refuseQueues" (list "the file" .) }}{{ end }}
{{- if $file.kind }}{{ include "shim.refuseQueues" (list "the file" "is a manifest; give only the queues.yaml that it holds") }}{{ end }}
{{- if not $file.partitions }}
{{- include "shim.refuseQueues" (list "the file" "has no partitions; to have no queues, set queues=none") }}
{{- end }}
{{- include "shim.checkShape" (list (.Files.Get "files/queue-keys.yaml" | fromYaml) "file" $file "") }}
{{- range compact $file.partitions }}
  {{- if kindIs "invalid" .queues }}{{ include "shim.refuseQueues" (list "a partition" "has no queues") }}{{ end }}
  {{- $top := .queues | compact | first | default dict }}
  {{- $resources := $top.resources | default dict }}
  {{- if and (eq (len .queues) 1) (eq (toString $top.name | lower) "root") (or $resources.max $resources.guaranteed) }}
    {{- include "shim.refuseQueues" (list "root" "cannot have guaranteed or max: its size is the cluster's") }}
  {{- end }}
  {{- include "shim.checkBounds" (list . "" dict) }}
{{- end }}
{{- end }}
{{- end }}

{{- define "shim.refuseQueues" -}}
{{- fail (printf "the scheduler would refuse the queues: %s: %s. `shim check` lists every mistake with its line" (first . | trimPrefix ".") (last .)) }}
{{- end }}

{{/* Takes the table, a shape, the value and its path. */}}
{{- define "shim.checkShape" -}}
{{- $table := index . 0 }}{{ $shape := index . 1 }}{{ $value := index . 2 }}{{ $at := index . 3 }}
{{- if kindIs "invalid" $value }}
{{- else if kindIs "slice" $shape }}
  {{- if not (kindIs "slice" $value) }}{{ include "shim.refuseQueues" (list $at "must be a list") }}{{ end }}
  {{- range $index, $item := $value }}
    {{- $name := $index }}
    {{- if kindIs "map" $item }}{{ $name = $item.name | default $index }}{{ end }}
    {{- include "shim.checkShape" (list $table (first $shape) $item (printf "%s[%v]" $at $name)) }}
  {{- end }}
{{- else if or (hasKey $table.shapes $shape) (has $shape (list "amounts" "properties" "mapping")) }}
  {{- if not (kindIs "map" $value) }}{{ include "shim.refuseQueues" (list $at "must be a mapping") }}{{ end }}
  {{- /* In a partition that takes no pods, a limit that binds nothing does no harm. */}}
  {{- if eq $shape "partition" }}{{ $_ := set $table "idle" (ne ($value.name | default "default" | toString | lower) "default") }}{{ end }}
  {{- if and (eq $shape "limit") (not (and (or $value.users $value.groups) (or $value.maxresources $value.maxapplications))) }}
    {{- include "shim.refuseQueues" (list $at "needs users or groups, and maxresources or maxapplications") }}
  {{- end }}
  {{- range $key, $item := $value }}
    {{- $here := print $at "." $key }}
    {{- if eq $shape "amounts" }}
      {{- if not (or $table.idle (regexMatch "(?i)^(requests\\.)?(vcore|cpu|memory|pods|ephemeral-storage|hugepages-.+|.+/.+)$" (splitList "@" $key | first | trim))) }}
        {{- include "shim.refuseQueues" (list $here "no pod asks for this resource") }}
      {{- end }}
      {{- if not (or $table.idle (regexMatch "^[^@]*(@([a-z0-9.-]+/)?[\\w.-]+=[\\w.-]+)?$" $key)) }}
        {{- include "shim.refuseQueues" (list $here "write RESOURCE@LABEL=VALUE, with one label and one value") }}
      {{- end }}
      {{- $whole := or (not (kindIs "float64" $item)) (eq (float64 $item) (floor $item)) }}
      {{- if not (and $whole (regexMatch "^[0-9]+\\s*(m|k|[MGTPE]i?|Ki)?$" (include "shim.text" $item | trim))) }}
        {{- include "shim.refuseQueues" (list $here (printf "%v is not a whole number with an optional unit" $item)) }}
      {{- end }}
    {{- else if eq $shape "properties" }}
      {{- if and (contains "." $key) (not $table.idle) }}{{ include "shim.checkShape" (list $table $key $item $here) }}{{ end }}
    {{- else if ne $shape "mapping" }}
      {{- $known := get $table.shapes $shape }}
      {{- if not (hasKey $known $key) }}
        {{- include "shim.refuseQueues" (list $here (print "unknown key; the keys here are " (keys $known | sortAlpha | join ", "))) }}
      {{- end }}
      {{- include "shim.checkShape" (list $table (get $known $key) $item $here) }}
    {{- end }}
  {{- end }}
{{- else if or (kindIs "map" $value) (kindIs "slice" $value) }}
  {{- include "shim.refuseQueues" (list $at "must be a single value") }}
{{- else if hasKey $table.patterns $shape }}
  {{- $pattern := get $table.patterns $shape }}
  {{- if not (regexMatch (printf "(?i)^(%s)$" $pattern) (include "shim.text" $value)) }}
    {{- include "shim.refuseQueues" (list $at (printf "%q does not match %s" (toString $value) $pattern)) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes a partition or queue, its path, and the lowest max above it by resource. */}}
{{- define "shim.checkBounds" -}}
{{- $parent := index . 0 | default dict }}{{ $at := index . 1 }}{{ $above := index . 2 }}
{{- $seen := dict }}{{ $promised := dict }}
{{- range $queue := $parent.queues | default list | compact }}
  {{- $name := kindIs "invalid" $queue.name | ternary "" (include "shim.text" $queue.name) | lower }}
  {{- $here := print $at "." $name }}
  {{- if not (regexMatch "^[a-z0-9_:#/@-]{1,64}$" $name) }}
    {{- include "shim.refuseQueues" (list $here "a name has 1 to 64 letters, digits or characters of _:#/@-") }}
  {{- end }}
  {{- /* Helm reads the names `y` and `on`, or `01` and `1`, alike. */}}
  {{- if and (kindIs "string" $queue.name) (hasKey $seen $name) }}{{ include "shim.refuseQueues" (list $here "is there twice") }}{{ end }}
  {{- $_ := set $seen $name true }}
  {{- $apps := int64 $queue.maxapplications }}{{ $allowed := int64 $parent.maxapplications }}
  {{- if and $allowed (or (not $queue.maxapplications) (gt $apps $allowed)) }}
    {{- include "shim.refuseQueues" (list $here (printf "needs maxapplications from 1 to %d, its parent's" $allowed)) }}
  {{- end }}
  {{- $most := deepCopy $above }}
  {{- range $key := list "max" "guaranteed" }}
    {{- $sizes := dict }}{{ $byLabel := dict }}
    {{- range $resource, $quantity := get ($queue.resources | default dict) $key | default dict }}
      {{- $size := include "shim.amount" $quantity | float64 }}{{ $label := splitList "=" $resource | first }}
      {{- $_ = set $sizes $resource $size }}{{ $_ = set $byLabel $label (addf $size (get $byLabel $label | default 0)) }}
    {{- end }}
    {{- /* What is guaranteed on the values of one node label adds up under the plain key. */}}
    {{- range $label, $size := eq $key "max" | ternary dict $byLabel }}
      {{- $resource := splitList "@" $label | first }}
      {{- $_ = set $sizes $resource (maxf $size (get $sizes $resource | default 0)) }}
    {{- end }}
    {{- range $resource, $size := $sizes }}
      {{- if and (hasKey $most $resource) (gt $size (float64 (get $most $resource))) }}
        {{- include "shim.refuseQueues" (list $here (printf "its %s of %s is above a max" $key $resource)) }}
      {{- end }}
      {{- if eq $key "max" }}{{ $_ = set $most $resource $size }}
      {{- else }}{{ $_ = set $promised $resource (addf $size (get $promised $resource | default 0)) }}{{ end }}
    {{- end }}
  {{- end }}
  {{- include "shim.checkBounds" (list $queue $here $most) }}
{{- end }}
{{- $own := ($parent.resources | default dict).guaranteed | default dict }}
{{- range $resource, $size := $promised }}
  {{- range $bounds := list $own $above }}
    {{- if and (hasKey $bounds $resource) (gt $size (include "shim.amount" (get $bounds $resource) | float64)) }}
      {{- include "shim.refuseQueues" (list $at (printf "its children are guaranteed more %s than it has" $resource)) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "shim.amount" -}}
{{- if kindIs "string" . }}
{{- $units := dict "m" 1e-3 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "P" 1e15 "E" 1e18 "Ki" 0x400 "Mi" 0x100000 "Gi" 0x40000000 "Ti" 0x10000000000 "Pi" 0x4000000000000 "Ei" 0x1000000000000000 }}
{{- mulf (regexFind "[0-9]+" .) (get $units (regexFind "[a-zA-Z]+" .) | default 1) }}
{{- else }}{{ . }}{{ end }}
{{- end }}

{{/* The chart writes the first ConfigMap, and a later one wins. */}}
{{- define "shim.checkShadowing" -}}
{{- $root := index . 0 }}{{ $key := index . 1 }}{{ $text := index . 2 }}
{{- range $name := rest $root.Values.configMaps }}
  {{- $later := lookup "v1" "ConfigMap" $root.Release.Namespace $name }}
  {{- $data := $later.data | default dict }}{{ $packed := $later.binaryData | default dict }}
  {{- $other := ne (get $data "service.policyGroup" | default (trimSuffix ".yaml" $key) | printf "%s.yaml") $key }}
  {{- $hidden := or (hasKey $packed $key) (hasKey $packed (print $key ".gz")) (and (hasKey $data $key) (ne (get $data $key) $text)) }}
  {{- if or $other $hidden }}
    {{- fail (printf "these queues would have no effect, because the ConfigMap %s has its own %s, which wins. Remove that key, or leave the value `queues` out and edit that ConfigMap" $name ($other | ternary "service.policyGroup" $key)) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* An upgrade without `queues` deletes those that the chart wrote. That is safe once a leader has saved them. */}}
{{- define "shim.checkQueuesAreKept" -}}
{{- $own := lookup "v1" "ConfigMap" .Release.Namespace (first .Values.configMaps) }}
{{- $data := $own.data | default dict }}
{{- $key := get $data "service.policyGroup" | default "queues" | printf "%s.yaml" }}
{{- $ours := eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $own) .Release.Name }}
{{- $kept := (lookup "v1" "ConfigMap" .Release.Namespace (include "shim.lastGood" .)).binaryData }}
{{- range $name := rest .Values.configMaps }}
  {{- $later := lookup "v1" "ConfigMap" $.Release.Namespace $name }}
  {{- $kept = or $kept (hasKey ($later.data | default dict) $key) (hasKey ($later.binaryData | default dict) (print $key ".gz")) }}
{{- end }}
{{- if and $ours (contains "partitions" (get $data $key)) (not $kept) }}
  {{- fail "this upgrade would delete the queues, and no scheduler has saved them as its last good ones. Give the value `queues` again, or set queues=none to have no queues" }}
{{- end }}
{{- end }}
