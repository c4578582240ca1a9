# Made by `make generate` from fencing/install. Do not edit.
{{- if (dig "enabled" true .Values.AsMap) }}
{{- if .Values.dryRunPolicy }}
---
apiVersion: nodefencing.io/v1
kind: FencingPolicy
metadata:
  name: dry-run
  labels:
    app.kubernetes.io/name: node-fencing
spec:
  dryRun: true
  priority: -1000
{{- end }}
{{- end }}
