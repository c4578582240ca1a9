apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: n2
  namespace: kube-node-maintenance
  annotations:
    nodefencing.io/format: '1'
spec:
  holderIdentity: node-fencing
  leaseDurationSeconds: 3600
  acquireTime: '2027-01-15T08:00:37.445620Z'
  renewTime: '2027-01-15T08:00:37.445620Z'
  leaseTransitions: 1
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: agent-n2
  namespace: node-fencing
  annotations:
    nodefencing.io/agent-assignment: '{"version":1,"hold":"","isolationTimeout":8.0,"watchdogTimeout":4.0,"machineSilent":5.0,"group":"group-1","members":["n1","n3","n4"],"vouching":true,"peers":[{"name":"n1","address":"10.0.0.1:9741","keys":["key-1","key-2"]},{"name":"n3","address":"10.0.0.3:9741","keys":["key-5","key-6"]},{"name":"n4","address":"10.0.0.4:9741","keys":["key-7","key-8"]}],"controllerKeys":["key-9","key-10"]}'
    nodefencing.io/agent-report: '{"version":1,"serial":3,"bootId":"n2-boot-1","armed":true,"isolationTimeout":8.0,"watchdogTimeout":4.0,"witnesses":["n1","n3","n4"],"address":"10.0.0.2:9741","keys":["key-3","key-4"],"watchdogKind":"hardware","refusal":"","stopped":false,"pod":"","podUid":"","serviceAccount":"agent","serviceAccountUid":""}'
    nodefencing.io/revoked-boot: n2-boot-1
