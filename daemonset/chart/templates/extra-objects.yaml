# Made by `make generate` from fencing/install. Do not edit.
{{- if (dig "enabled" true .Values.AsMap) }}
{{- range .Values.extraObjects }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
