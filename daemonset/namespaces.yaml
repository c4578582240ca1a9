# Made by `make generate` from fencing/install. Do not edit.
---
apiVersion: v1
kind: Namespace
metadata:
  name: node-fencing
  labels:
    app.kubernetes.io/name: node-fencing
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
---
apiVersion: v1
kind: Namespace
metadata:
  name: kube-node-maintenance
