# Made by `make generate` from fencing/install. Do not edit.
{{- if (dig "enabled" true .Values.AsMap) }}
{{- if (dig "networkPolicy" "enabled" false .Values.AsMap) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: node-fencing-controller
  namespace: {{ toJson .Release.Namespace }}
  labels:
    app.kubernetes.io/name: node-fencing
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: node-fencing
      app.kubernetes.io/component: controller
  policyTypes:
  - Ingress
  - Egress
  ingress:
  - ports:
    - protocol: TCP
      port: 9740
    - protocol: UDP
  egress:
  - {}
{{- end }}
{{- end }}
