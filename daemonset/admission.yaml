# Made by `make generate` from fencing/install. Do not edit.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: node-fencing-agent
  labels:
    app.kubernetes.io/name: node-fencing
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - coordination.k8s.io
      apiVersions:
      - '*'
      resources:
      - leases
      operations:
      - CREATE
      - UPDATE
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-node-lease
  matchConditions:
  - name: is-an-agent
    expression: request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':node-fencing-agent'
  variables:
  - name: node
    expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
  - name: new
    expression: object.metadata.?annotations.orValue({})
  - name: old
    expression: 'oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})'
  validations:
  - expression: variables.node != ''
    message: an agent needs the token of a pod on its node
    reason: Forbidden
  - expression: 'object.metadata.name == (size(variables.node) > 247 && !variables.node.startsWith(''agent-'') ? '''' : ''agent-'')
      + variables.node'
    message: an agent may write only its own node's Lease
    reason: Forbidden
  - expression: '!(''nodefencing.io/revoked-boot'' in variables.old)'
    message: an agent may not write a Lease that is revoked
    reason: Forbidden
  - expression: variables.new.all(k, k == 'nodefencing.io/agent-report' || k in variables.old && variables.old[k] == variables.new[k])
      && variables.old.all(k, k in variables.new)
    message: an agent may change no annotation but its report
    reason: Forbidden
  - expression: size(bytes(variables.new[?'nodefencing.io/agent-report'].orValue(''))) <= 16384
    message: an agent's report may have at most 16384 bytes
    reason: Forbidden
  - expression: '(oldObject == null ? !has(object.metadata.labels) : object.metadata.?labels == oldObject.metadata.?labels)
      && (oldObject == null ? !has(object.metadata.finalizers) : object.metadata.?finalizers == oldObject.metadata.?finalizers)
      && (oldObject == null ? !has(object.metadata.ownerReferences) : object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences)'
    message: an agent may change no label, finalizer or owner
    reason: Forbidden
  - expression: 'oldObject == null ? object.spec.?holderIdentity.orValue('''') == variables.node : object.spec == oldObject.spec'
    message: an agent's Lease names its node as the holder, and its spec never changes
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: node-fencing-agent
  labels:
    app.kubernetes.io/name: node-fencing
spec:
  policyName: node-fencing-agent
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: node-fencing-every-node
  labels:
    app.kubernetes.io/name: node-fencing
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - apiGroups:
      - nodefencing.io
      apiVersions:
      - '*'
      resources:
      - nodemaintenances
      operations:
      - CREATE
      - UPDATE
  validations:
  - expression: '!has(object.spec.nodeSelector) || object.spec.stage == ''Complete'' || size(object.spec.nodeSelector.matchLabels)
      + size(object.spec.nodeSelector.matchExpressions) > 0'
    message: it selects every node, so its pods have nowhere to go
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: node-fencing-every-node
  labels:
    app.kubernetes.io/name: node-fencing
spec:
  policyName: node-fencing-every-node
  validationActions:
  - Warn
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: node-fencing-signatures
  labels:
    app.kubernetes.io/name: node-fencing
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - apiGroups:
      - nodefencing.io
      apiVersions:
      - '*'
      resources:
      - nodefences
      operations:
      - CREATE
      - UPDATE
  variables:
  - name: new
    expression: object.metadata.?annotations.orValue({})
  - name: old
    expression: 'oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})'
  validations:
  - expression: '!(''nodefencing.io/requested-by'' in variables.new) || variables.new[''nodefencing.io/requested-by''] ==
      request.userInfo.username || variables.new[?''nodefencing.io/requested-by''] == variables.old[?''nodefencing.io/requested-by'']'
    message: the annotation nodefencing.io/requested-by can only be set to your own user name, as `kubectl auth whoami` prints
      it
    reason: Forbidden
  - expression: '!(''nodefencing.io/forced-by'' in variables.new) || variables.new[''nodefencing.io/forced-by''] == request.userInfo.username
      || variables.new[?''nodefencing.io/forced-by''] == variables.old[?''nodefencing.io/forced-by'']'
    message: the annotation nodefencing.io/forced-by can only be set to your own user name, as `kubectl auth whoami` prints
      it
    reason: Forbidden
  - expression: '!(''nodefencing.io/confirmed-by'' in variables.new) || variables.new[''nodefencing.io/confirmed-by''] ==
      request.userInfo.username || variables.new[?''nodefencing.io/confirmed-by''] == variables.old[?''nodefencing.io/confirmed-by'']'
    message: the annotation nodefencing.io/confirmed-by can only be set to your own user name, as `kubectl auth whoami` prints
      it
    reason: Forbidden
  - expression: '!(''nodefencing.io/cancelled-by'' in variables.new) || variables.new[''nodefencing.io/cancelled-by''] ==
      request.userInfo.username || variables.new[?''nodefencing.io/cancelled-by''] == variables.old[?''nodefencing.io/cancelled-by'']'
    message: the annotation nodefencing.io/cancelled-by can only be set to your own user name, as `kubectl auth whoami` prints
      it
    reason: Forbidden
  - expression: '!(''nodefencing.io/rejoined-by'' in variables.new) || variables.new[''nodefencing.io/rejoined-by''] == request.userInfo.username
      || variables.new[?''nodefencing.io/rejoined-by''] == variables.old[?''nodefencing.io/rejoined-by'']'
    message: the annotation nodefencing.io/rejoined-by can only be set to your own user name, as `kubectl auth whoami` prints
      it
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: node-fencing-signatures
  labels:
    app.kubernetes.io/name: node-fencing
spec:
  policyName: node-fencing-signatures
  validationActions:
  - Deny
