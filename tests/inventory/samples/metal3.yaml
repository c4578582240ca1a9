apiVersion: v1
kind: Secret
metadata: {name: rack-login, namespace: metal3}
data:
  username: YWRtaW4K
  password: aHVudGVyMgo=
---
apiVersion: metal3.io/v1alpha1
kind: BareMetalHost
metadata: {name: worker-1, namespace: metal3, uid: 5e1c0000-0000-4000-8000-000000000001}
spec:
  online: true
  bmc:
    address: ipmi://192.0.2.1:6230?privilegelevel=OPERATOR
    credentialsName: rack-login
---
apiVersion: metal3.io/v1alpha1
kind: BareMetalHost
metadata: {name: worker-2, namespace: metal3}
spec:
  bmc:
    address: idrac-virtualmedia+https://192.0.2.2/redfish/v1/Systems/System.Embedded.1
    credentialsName: rack-login
    disableCertificateVerification: true
