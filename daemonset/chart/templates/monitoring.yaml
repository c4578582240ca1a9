# Made by `make generate` from fencing/install. Do not edit.
{{- if (dig "enabled" true .Values.AsMap) }}
{{- if .Values.monitoring.prometheusOperator }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: node-fencing
  namespace: {{ toJson .Release.Namespace }}
  labels: {{ toJson .Values.monitoring.labels }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: node-fencing
  podMetricsEndpoints:
  - port: metrics
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: node-fencing
  namespace: {{ toJson .Release.Namespace }}
  labels: {{ toJson .Values.monitoring.labels }}
spec: {{ toJson (.Files.Get "files/alerts.yaml" | replace "runbook_url: docs/runbooks.md" (print "runbook_url: " (dig "monitoring" "runbookUrl" "docs/runbooks.md" .Values.AsMap)) | fromYaml) }}
{{- end }}
{{- end }}
{{- if (dig "enabled" true .Values.AsMap) }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: node-fencing-dashboard
  namespace: {{ toJson .Release.Namespace }}
  labels:
    app.kubernetes.io/name: node-fencing
    grafana_dashboard: '1'
data:
  node-fencing.json: {{ toJson (.Files.Get "files/dashboard.json") }}
{{- end }}
{{- end }}
