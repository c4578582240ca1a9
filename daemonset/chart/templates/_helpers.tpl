{{- /* Merges a list of maps into JSON. Of two with the same key, the later one wins. */}}
{{- define "node-fencing.merge" }}
{{- $all := dict }}
{{- range . }}{{ range $key, $value := . }}{{ $_ := set $all $key $value }}{{ end }}{{ end }}
{{- toJson $all }}
{{- end }}
