# Made by `make generate` from fencing/install. Do not edit.
{{- if (dig "enabled" true .Values.AsMap) }}
{{- if .Values.openshift }}
{{- if (dig "agent" "enabled" true .Values.AsMap) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: node-fencing-agent-scc
  labels:
    app.kubernetes.io/name: node-fencing
rules:
- apiGroups:
  - security.openshift.io
  resources:
  - securitycontextconstraints
  resourceNames:
  - privileged
  verbs:
  - use
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: node-fencing-agent-scc
  labels:
    app.kubernetes.io/name: node-fencing
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: node-fencing-agent-scc
subjects:
- kind: ServiceAccount
  name: node-fencing-agent
  namespace: {{ toJson .Release.Namespace }}
{{- end }}
{{- end }}
{{- end }}
