apiVersion: nodefencing.io/v1
kind: FenceDevice
metadata:
  name: n2-bmc
spec:
  address: model://n2-bmc
  nodeName: n2
  timeout: 5s
status:
  observedGeneration: 1
  power: 'On'
  identity: Match
  nodes: 1
  seenOn:
  - bf5a7cffa7
  conditions:
  - type: Ready
    status: 'True'
    reason: Checked
    lastTransitionTime: '2027-01-15T07:59:59Z'
---
apiVersion: nodefencing.io/v1
kind: FencingPolicy
metadata:
  name: policy
spec:
  triggers:
    machineSilent: 5s
    conditions:
    - type: Ready
      status: Unknown
      for: 10s
    - type: Ready
      status: 'False'
      for: 10s
    plannedGrace: 40s
  selfFence:
    isolationTimeout: 8s
    watchdogTimeout: 4s
status:
  observedGeneration: 1
  nodes: 4
  unhealthy: 1
  holdingBack: false
  conditions:
  - type: Valid
    status: 'True'
    reason: Valid
    lastTransitionTime: '2027-01-15T07:59:59Z'
  - type: HoldingBack
    status: 'False'
    reason: WithinLimits
    lastTransitionTime: '2027-01-15T07:59:59Z'
---
apiVersion: nodefencing.io/v1
kind: NodeFence
metadata:
  name: n2-756afb
spec:
  nodeName: n2
  nodeUID: uid-7
  bootID: n2-boot-1
  reason: n2 has Ready=Unknown.
  source: Policy
status:
  phase: Released
  reason: Released
  message: The pods of n2 may run elsewhere.
  leader: c1/1
  policy: policy
  systemUUID: 5eed0000-0000-4000-8000-a1b2c3d40002
  commands:
  - device: n2-bmc
    state: OffSent
  watchdog:
    leaseUID: uid-37
  proof:
    kind: NewBoot
    time: '2027-01-15T08:00:46.785517Z'
    message: n2 is on a new boot, so the fenced one has ended.
    bootID: n2-boot-1
  steps:
  - name: Requested
    time: '2027-01-15T08:00:37.417894Z'
    message: n2 has Ready=Unknown.
  - name: Fencing
    time: '2027-01-15T08:00:37.422672Z'
    message: n2 is being fenced, through n2-bmc, then its watchdog.
  - name: PoweringOff
    time: '2027-01-15T08:00:37.501611Z'
    message: Cutting the power of n2 through n2-bmc.
  - name: Revoking
    time: '2027-01-15T08:00:42.532577Z'
    message: n2 is being fenced by its watchdog.
  - name: Fenced
    time: '2027-01-15T08:00:46.785517Z'
    message: n2 is on a new boot, so the fenced one has ended.
  - name: Released
    time: '2027-01-15T08:00:47.648085Z'
    message: The pods of n2 may run elsewhere.
  conditions:
  - type: Fenced
    status: 'True'
    reason: NewBoot
    message: n2 is on a new boot, so the fenced one has ended.
    lastTransitionTime: '2027-01-15T08:00:46Z'
  - type: Released
    status: 'True'
    reason: Released
    lastTransitionTime: '2027-01-15T08:00:47Z'
  - type: Finished
    status: 'False'
    reason: Released
    message: The pods of n2 may run elsewhere.
    lastTransitionTime: '2027-01-15T08:00:37Z'
---
apiVersion: nodefencing.io/v1
kind: NodeMaintenance
metadata:
  name: work-78
spec:
  nodeName: n3
  stage: Drain
status:
  observedGeneration: 1
  selected: 1
  drained: 0
  nodes:
  - name: n3
    reason: DisruptionBudget
    message: 'apps/db-n3 cannot be evicted: PodDisruptionBudget apps/budget needs 0 healthy pods and has 0.'
    cordoned: true
    drained: false
    podsLeft: 1
    pods:
    - apps/db-n3
    blockers:
    - pod: apps/db-n3
      reason: DisruptionBudget
      message: 'apps/db-n3 cannot be evicted: PodDisruptionBudget apps/budget needs 0 healthy pods and has 0.'
      budgets:
      - apps/budget
    staying: []
  conditions:
  - type: Drained
    status: 'False'
    reason: DisruptionBudget
    message: 'apps/db-n3 cannot be evicted: PodDisruptionBudget apps/budget needs 0 healthy pods and has 0.'
    lastTransitionTime: '2027-01-15T08:00:04Z'
  - type: SelectsEveryNode
    status: 'False'
    reason: SomeNodes
    lastTransitionTime: '2027-01-15T08:00:04Z'
---
apiVersion: nodefencing.io/v1
kind: NodeLifecycle
metadata:
  name: n3
spec:
  lifecycleHooks:
    preTerminate:
    - name: Quorum
      owner: etcd
status:
  phase: Maintenance
  reason: DisruptionBudget
  message: 'apps/db-n3 cannot be evicted: PodDisruptionBudget apps/budget needs 0 healthy pods and has 0.'
  wasReady: true
  joined: true
  drain:
    began: '2027-01-15T08:00:04Z'
    reached:
    - podPriority: 0
  conditions:
  - type: Fenceable
    status: 'True'
    reason: Device
    message: It can be fenced through n3-bmc.
    lastTransitionTime: '2027-01-15T07:59:59Z'
  - type: Drainable
    status: 'True'
    reason: NoHooks
    lastTransitionTime: '2027-01-15T07:59:59Z'
  - type: Drained
    status: 'False'
    reason: DisruptionBudget
    message: 'apps/db-n3 cannot be evicted: PodDisruptionBudget apps/budget needs 0 healthy pods and has 0.'
    lastTransitionTime: '2027-01-15T07:59:59Z'
  - type: Terminable
    status: 'False'
    reason: HookPresent
    message: 'Only its owner removes a preTerminate hook, and these are left: Quorum of etcd.'
    lastTransitionTime: '2027-01-15T08:00:04Z'
