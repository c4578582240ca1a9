# Made by `make generate` from fencing/install. Do not edit.
{{- if (dig "enabled" true .Values.AsMap) }}
{{- if (dig "storageFence" "enabled" false .Values.AsMap) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: node-fencing-controller-storage
  labels:
    app.kubernetes.io/name: node-fencing
rules:
- apiGroups:
  - csiaddons.openshift.io
  resources:
  - csiaddonsnodes
  - networkfenceclasses
  verbs:
  - list
  - watch
- apiGroups:
  - csiaddons.openshift.io
  resources:
  - networkfences
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - ''
  resources:
  - persistentvolumes
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: node-fencing-controller-storage
  labels:
    app.kubernetes.io/name: node-fencing
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: node-fencing-controller-storage
subjects:
- kind: ServiceAccount
  name: node-fencing-controller
  namespace: {{ toJson .Release.Namespace }}
{{- end }}
{{- end }}
