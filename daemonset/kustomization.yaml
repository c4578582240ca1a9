# Made by `make generate` from fencing/install. Do not edit.
---
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- crds
- namespaces.yaml
- quota.yaml
- admission.yaml
- rbac.yaml
- controller.yaml
- agent.yaml
- policy.yaml
images:
- name: node-fencing
  newTag: 0.2.0
