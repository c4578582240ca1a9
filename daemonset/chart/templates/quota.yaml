# Made by `make generate` from fencing/install. Do not edit.
{{- if (dig "enabled" true .Values.AsMap) }}
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: node-fencing-critical-pods
  namespace: {{ toJson .Release.Namespace }}
  labels:
    app.kubernetes.io/name: node-fencing
spec:
  scopeSelector:
    matchExpressions:
    - scopeName: PriorityClass
      operator: In
      values:
      - system-cluster-critical
      - system-node-critical
{{- end }}
