# Made by `make generate` from fencing/install. Do not edit.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: node-fencing-controller
  namespace: node-fencing
  labels:
    app.kubernetes.io/name: node-fencing
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: node-fencing-controller
  labels:
    app.kubernetes.io/name: node-fencing
rules:
- apiGroups:
  - ''
  resources:
  - nodes
  - pods
  verbs:
  - get
  - list
  - watch
  - patch
  - delete
- apiGroups:
  - ''
  resources:
  - nodes/status
  - pods/status
  verbs:
  - patch
- apiGroups:
  - ''
  resources:
  - pods/eviction
  verbs:
  - create
- apiGroups:
  - ''
  resources:
  - persistentvolumeclaims
  verbs:
  - get
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - list
  - watch
- apiGroups:
  - storage.k8s.io
  resources:
  - volumeattachments
  verbs:
  - list
  - watch
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - namespaces
  verbs:
  - get
  resourceNames:
  - medik8s-leases
- apiGroups:
  - nodefencing.io
  resources:
  - fencedevices
  - fencingpolicies
  - fencingpauses
  - nodefences
  - nodelifecycles
  - nodemaintenances
  - fencingremediations
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - nodefencing.io
  resources:
  - fencedevices/status
  - fencingpolicies/status
  - fencingpauses/status
  - nodefences/status
  - nodelifecycles/status
  - nodemaintenances/status
  - fencingremediations/status
  verbs:
  - update
- apiGroups:
  - nodefencing.io
  resources:
  - nodefences
  - nodelifecycles
  verbs:
  - create
  - update
  - delete
- apiGroups:
  - nodefencing.io
  resources:
  - fencingremediations
  verbs:
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: node-fencing-controller
  labels:
    app.kubernetes.io/name: node-fencing
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: node-fencing-controller
subjects:
- kind: ServiceAccount
  name: node-fencing-controller
  namespace: node-fencing
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: node-fencing-controller
  namespace: node-fencing
  labels:
    app.kubernetes.io/name: node-fencing
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
  - update
  - delete
- apiGroups:
  - ''
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
  - create
- apiGroups:
  - ''
  resources:
  - secrets
  verbs:
  - update
  resourceNames:
  - fencing-controller-keys
- apiGroups:
  - ''
  resources:
  - serviceaccounts
  verbs:
  - get
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - rolebindings
  verbs:
  - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: node-fencing-controller
  namespace: node-fencing
  labels:
    app.kubernetes.io/name: node-fencing
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: node-fencing-controller
subjects:
- kind: ServiceAccount
  name: node-fencing-controller
  namespace: node-fencing
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: node-fencing-controller
  namespace: kube-node-maintenance
  labels:
    app.kubernetes.io/name: node-fencing
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
  - update
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: node-fencing-controller
  namespace: kube-node-maintenance
  labels:
    app.kubernetes.io/name: node-fencing
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: node-fencing-controller
subjects:
- kind: ServiceAccount
  name: node-fencing-controller
  namespace: node-fencing
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: node-fencing-controller
  namespace: kube-system
  labels:
    app.kubernetes.io/name: node-fencing
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - update
  resourceNames:
  - kube-controller-manager
  - kube-scheduler
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: node-fencing-controller
  namespace: kube-system
  labels:
    app.kubernetes.io/name: node-fencing
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: node-fencing-controller
subjects:
- kind: ServiceAccount
  name: node-fencing-controller
  namespace: node-fencing
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: node-fencing-controller
  namespace: default
  labels:
    app.kubernetes.io/name: node-fencing
rules:
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - create
- apiGroups:
  - discovery.k8s.io
  resources:
  - endpointslices
  verbs:
  - get
  resourceNames:
  - kubernetes
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: node-fencing-controller
  namespace: default
  labels:
    app.kubernetes.io/name: node-fencing
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: node-fencing-controller
subjects:
- kind: ServiceAccount
  name: node-fencing-controller
  namespace: node-fencing
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: node-fencing-agent
  namespace: node-fencing
  labels:
    app.kubernetes.io/name: node-fencing
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: node-fencing-agent
  namespace: node-fencing
  labels:
    app.kubernetes.io/name: node-fencing
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - create
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: node-fencing-agent
  namespace: node-fencing
  labels:
    app.kubernetes.io/name: node-fencing
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: node-fencing-agent
subjects:
- kind: ServiceAccount
  name: node-fencing-agent
  namespace: node-fencing
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: node-fencing-viewer
  labels:
    app.kubernetes.io/name: node-fencing
rules:
- apiGroups:
  - nodefencing.io
  resources:
  - fencedevices
  - fencingpolicies
  - fencingpauses
  - nodefences
  - nodelifecycles
  - nodemaintenances
  - fencingremediations
  - fencingremediationtemplates
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - nodes
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: node-fencing-operator
  labels:
    app.kubernetes.io/name: node-fencing
rules:
- apiGroups:
  - nodefencing.io
  resources:
  - fencedevices
  - fencingpolicies
  - fencingpauses
  - nodefences
  - nodelifecycles
  - nodemaintenances
  - fencingremediations
  - fencingremediationtemplates
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - nodes
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - nodefencing.io
  resources:
  - nodefences
  - nodemaintenances
  - fencingpauses
  verbs:
  - create
  - update
  - patch
  - delete
- apiGroups:
  - nodefencing.io
  resources:
  - nodelifecycles
  verbs:
  - update
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: node-fencing-lease-holder
  namespace: kube-node-maintenance
  labels:
    app.kubernetes.io/name: node-fencing
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - list
  - watch
  - create
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: node-fencing-external-remediation
  labels:
    app.kubernetes.io/name: node-fencing
    rbac.ext-remediation/aggregate-to-ext-remediation: 'true'
    cluster.x-k8s.io/aggregate-to-manager: 'true'
rules:
- apiGroups:
  - nodefencing.io
  resources:
  - fencingremediationtemplates
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - nodefencing.io
  resources:
  - fencingremediations
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: node-fencing-medik8s
  labels:
    app.kubernetes.io/name: node-fencing
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
  - update
