apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: agent-n2
  namespace: node-fencing
  annotations:
    nodefencing.io/agent-report: '{"version":1,"serial":3,"bootId":"n2-boot-1","armed":true,"isolationTimeout":8.0,"watchdogTimeout":4.0,"witnesses":["n1","n3","n4"],"suspendable":true}'
    nodefencing.io/suspension: '{"serial":3,"time":"2027-01-15T08:00:37.445620Z","version":1}'
