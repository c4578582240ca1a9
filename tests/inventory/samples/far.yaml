apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediationTemplate
metadata: {name: rack-a, namespace: remediation}
spec:
  template:
    spec:
      agent: fence_ipmilan
      retrycount: 5
      sharedparameters:
        --action: reboot
        --lanplus: ""
        --ip: "{{.NodeName}}-bmc.example.com"
      nodeparameters:
        --ipport:
          worker-1: "6231"
          worker-2: "6232"
      sharedSecretName: shared
      nodeSecrets:
        worker-2: own
---
apiVersion: v1
kind: Secret
metadata: {name: shared, namespace: remediation}
stringData: {--username: admin, --password: hunter2}
---
apiVersion: v1
kind: Secret
metadata: {name: own, namespace: remediation}
stringData: {--password: "y"}
