# Made by `make generate` from fencing/install. Do not edit.
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: node-fencing-critical-pods
  namespace: node-fencing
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
