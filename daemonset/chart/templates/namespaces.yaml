# Made by `make generate` from fencing/install. Do not edit.
{{- if (dig "enabled" true .Values.AsMap) }}
{{- if or (eq .Release.Namespace "default") (hasPrefix "kube-" .Release.Namespace) }}
{{- if lookup "v1" "Namespace" "" .Release.Namespace }}
{{- fail "the controller may read every Secret in its namespace, so give it one of its own: --namespace node-fencing --create-namespace" }}
{{- end }}
{{- end }}
{{- end }}
{{- if (dig "enabled" true .Values.AsMap) }}
{{- if not (lookup "v1" "Namespace" "" "kube-node-maintenance") }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: kube-node-maintenance
  annotations:
    helm.sh/resource-policy: keep
{{- end }}
{{- end }}
