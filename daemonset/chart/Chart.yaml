# Made by `make generate` from fencing/install. Do not edit.
---
apiVersion: v2
name: node-fencing
description: Prove that a silent node is off, release its workloads, and bring it back.
version: 0.2.0
appVersion: 0.2.0
kubeVersion: '>=1.30.0-0'
