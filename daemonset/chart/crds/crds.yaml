# Made by `make generate` from fencing/install. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fencedevices.nodefencing.io
spec:
  group: nodefencing.io
  names:
    kind: FenceDevice
    plural: fencedevices
    singular: fencedevice
    categories:
    - fencing
  scope: Cluster
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            properties:
              address:
                type: string
                description: Where the device is, such as ipmi://bmc-1.example.com. The scheme picks the driver. {node} is
                  filled in, and so are {label:KEY} and {annotation:KEY}, where the node cannot have chosen their value. {providerID}
                  may stand for the whole address of a cloud machine.
                maxLength: 1024
                x-kubernetes-validations:
                - rule: self == '{providerID}' || self.matches('^[a-z][a-z0-9+.-]*://[^ ]+$')
                  message: must be SCHEME://..., such as ipmi://bmc-1.example.com, or {providerID}
                - rule: '!self.matches(''^[^/]*//[^/]*@'')'
                  message: 'must hold no login: put that in a Secret'
                - rule: '!self.replace(''{label:node-restriction.kubernetes.io/'', '''').contains(''{label:'')'
                  message: may use only node-restriction.kubernetes.io/ labels, which a node cannot set on itself
              nodeName:
                type: string
                description: The node that it serves.
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                maxLength: 253
              nodeSelector:
                type: object
                properties:
                  matchLabels:
                    type: object
                    additionalProperties:
                      type: string
                      description: A label's value.
                      maxLength: 63
                    description: Labels that must all match.
                    maxProperties: 32
                    default: {}
                  matchExpressions:
                    type: array
                    items:
                      type: object
                      properties:
                        key:
                          type: string
                          description: The label's key.
                          minLength: 1
                          maxLength: 317
                        operator:
                          type: string
                          enum:
                          - DoesNotExist
                          - Exists
                          - In
                          - NotIn
                          description: How the label is tested.
                        values:
                          type: array
                          items:
                            type: string
                            description: A label's value.
                            maxLength: 63
                          description: The values for In and NotIn.
                          maxItems: 5000
                          default: []
                      required:
                      - key
                      - operator
                      x-kubernetes-validations:
                      - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                        message: In and NotIn need values; Exists and DoesNotExist take none
                    description: Tests that must all pass.
                    maxItems: 32
                    default: []
                description: The nodes that it serves. {} is all.
                x-kubernetes-validations:
                - rule: self.matchLabels.all(k, k.startsWith('node-restriction.kubernetes.io/')) && self.matchExpressions.all(e,
                    e.key.startsWith('node-restriction.kubernetes.io/'))
                  message: may select only on node-restriction.kubernetes.io/ labels, which a node cannot set on itself
              secretName:
                type: string
                description: A Secret in the controller's namespace, with the keys username and password. {node} is filled
                  in.
                maxLength: 253
                default: ''
              level:
                type: integer
                description: Levels are tried in order. All devices of a level must be off together.
                minimum: 1
                maximum: 100
                default: 1
              timeout:
                type: string
                description: For one attempt, confirmation included.
                pattern: ^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h))+$
                maxLength: 32
                x-kubernetes-validations:
                - rule: duration(self) >= duration('1s') && duration(self) <= duration('1h')
                  message: must be a duration from 1s to 1h, such as 90s or 5m
                default: 30s
              checkIdentity:
                type: boolean
                description: False for a board whose system UUID is known to be wrong.
                default: true
              options:
                type: object
                additionalProperties:
                  type: string
                  description: An option's value.
                  maxLength: 4096
                description: Settings that the driver checks. {node}, {label:KEY} and {annotation:KEY} are filled in.
                maxProperties: 64
                default: {}
            required:
            - address
            x-kubernetes-validations:
            - rule: has(self.nodeName) != has(self.nodeSelector)
              message: set exactly one of nodeName and nodeSelector
            description: The device.
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
                description: The generation that this status describes.
              power:
                type: string
                description: 'For a device of one node: On, Off or Unknown.'
              identity:
                type: string
                description: 'For a device of one node: Match, Mismatch or Unknown.'
              nodes:
                type: integer
                description: How many nodes it serves.
              failing:
                type: integer
                description: For how many of them the last check failed.
              problems:
                type: array
                items:
                  type: object
                  properties:
                    node:
                      type: string
                      description: The node.
                    reason:
                      type: string
                      description: The cause, in one word.
                    message:
                      type: string
                      description: The cause, and what to do.
                  required:
                  - node
                  - reason
                  - message
                description: The first 100 failures.
              seenOn:
                type: array
                items:
                  type: string
                description: A short hash for each node for which it read On, at its present address and options, while that
                  was alive.
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                      description: The condition's name.
                      maxLength: 316
                    status:
                      type: string
                      enum:
                      - 'False'
                      - 'True'
                      - Unknown
                      description: Whether it holds.
                    reason:
                      type: string
                      description: Why, in one word.
                    message:
                      type: string
                      description: Why, in a sentence.
                    lastTransitionTime:
                      type: string
                      description: When the status last changed.
                      format: date-time
                    observedGeneration:
                      type: integer
                      description: The generation that it describes.
                  required:
                  - type
                  - status
                description: The object's conditions.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
              warnings:
                type: array
                items:
                  type: object
                  properties:
                    node:
                      type: string
                      description: The node.
                    reason:
                      type: string
                      description: The cause, in one word.
                    message:
                      type: string
                      description: The cause, and what to do.
                  required:
                  - node
                  - reason
                  - message
                description: The first 100 findings that are no failure.
            description: The result of its last check.
        required:
        - spec
        description: 'How to cut a node''s power: a BMC, a PDU outlet, a hypervisor or a cloud API.'
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Node
      jsonPath: .spec.nodeName
      type: string
    - name: Level
      jsonPath: .spec.level
      type: integer
    - name: Address
      jsonPath: .spec.address
      type: string
    - name: Ready
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      type: string
    - name: Power
      jsonPath: .status.power
      type: string
    - name: Message
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      type: string
      priority: 1
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fencingpolicies.nodefencing.io
spec:
  group: nodefencing.io
  names:
    kind: FencingPolicy
    plural: fencingpolicies
    singular: fencingpolicy
    categories:
    - fencing
  scope: Cluster
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            properties:
              nodeSelector:
                type: object
                properties:
                  matchLabels:
                    type: object
                    additionalProperties:
                      type: string
                      description: A label's value.
                      maxLength: 63
                    description: Labels that must all match.
                    maxProperties: 32
                    default: {}
                  matchExpressions:
                    type: array
                    items:
                      type: object
                      properties:
                        key:
                          type: string
                          description: The label's key.
                          minLength: 1
                          maxLength: 317
                        operator:
                          type: string
                          enum:
                          - DoesNotExist
                          - Exists
                          - In
                          - NotIn
                          description: How the label is tested.
                        values:
                          type: array
                          items:
                            type: string
                            description: A label's value.
                            maxLength: 63
                          description: The values for In and NotIn.
                          maxItems: 5000
                          default: []
                      required:
                      - key
                      - operator
                      x-kubernetes-validations:
                      - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                        message: In and NotIn need values; Exists and DoesNotExist take none
                    description: Tests that must all pass.
                    maxItems: 32
                    default: []
                description: The nodes that it covers. Empty selects all.
                default: {}
              priority:
                type: integer
                description: Of the policies that select a node the highest wins, then the first name.
                default: 0
              dryRun:
                type: boolean
                description: Decide and report, with no automatic taint, power command or armed watchdog. An admin's request
                  still cuts power.
                default: false
              triagedTaintEffect:
                type: string
                enum:
                - NoSchedule
                - None
                - PreferNoSchedule
                description: The effect of a triaged node's taint.
                default: PreferNoSchedule
              triggers:
                type: object
                properties:
                  heartbeatLate:
                    type: string
                    description: After this long without a renewal of the kubelet's Lease the node is triaged and its device
                      is read. It is fenced now only if the device reads Off, and had read On while the node was healthy.
                    pattern: ^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h))+$
                    maxLength: 32
                    x-kubernetes-validations:
                    - rule: duration(self) >= duration('1s') && duration(self) <= duration('8760h')
                      message: must be a duration from 1s to 8760h, such as 90s or 5m
                    default: 15s
                  machineSilent:
                    type: string
                    description: The node is fenced when nothing on the machine has answered for this long. Needs the agent.
                    pattern: ^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h))+$
                    maxLength: 32
                    x-kubernetes-validations:
                    - rule: duration(self) >= duration('1s') && duration(self) <= duration('8760h')
                      message: must be a duration from 1s to 8760h, such as 90s or 5m
                    default: 25s
                  conditions:
                    type: array
                    items:
                      type: object
                      properties:
                        type:
                          type: string
                          description: The Node condition's type.
                          minLength: 1
                          maxLength: 316
                        status:
                          type: string
                          enum:
                          - 'False'
                          - 'True'
                          - Unknown
                          description: Its bad value.
                        for:
                          type: string
                          description: How long it must have been bad.
                          pattern: ^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h))+$
                          maxLength: 32
                          x-kubernetes-validations:
                          - rule: duration(self) >= duration('1s') && duration(self) <= duration('8760h')
                            message: must be a duration from 1s to 8760h, such as 90s or 5m
                      required:
                      - type
                      - status
                      - for
                      x-kubernetes-validations:
                      - rule: '!(self.type == ''Ready'' && self.status == ''True'')'
                        message: Ready=True would fence every healthy node
                      - rule: '!self.type.startsWith(''Fencing'')'
                        message: our own conditions cannot be triggers
                    description: Node conditions that lead to a fence, in place of the defaults. The machine may be alive,
                      so be patient.
                    maxItems: 32
                    default:
                    - type: Ready
                      status: Unknown
                      for: 2m
                    - type: Ready
                      status: 'False'
                      for: 5m
                  plannedGrace:
                    type: string
                    description: The least wait for a node that is cordoned, shutting down or never yet Ready.
                    pattern: ^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h))+$
                    maxLength: 32
                    x-kubernetes-validations:
                    - rule: duration(self) >= duration('1s') && duration(self) <= duration('8760h')
                      message: must be a duration from 1s to 8760h, such as 90s or 5m
                    default: 15m
                description: What leads to a fence.
                default: {}
              limits:
                type: object
                properties:
                  maxUnhealthy:
                    x-kubernetes-int-or-string: true
                    description: 'A count, or a percentage of the policy''s nodes. More unhealthy nodes than this, and more
                      than one, are a storm: they are only triaged. A machine that is found off is released all the same.'
                    maxLength: 10
                    x-kubernetes-validations:
                    - rule: 'type(self) == int ? self >= 0 : self.matches(''^((100|[0-9]{1,2})%|[0-9]{1,9})$'')'
                      message: must be a count, or a percentage from 0% to 100%
                    default: 49%
                  topologyKey:
                    type: string
                    description: A Node label. If set, its domains decide what a storm is, instead of maxUnhealthy.
                    maxLength: 317
                    default: ''
                  maxUnhealthyDomains:
                    type: integer
                    description: Failures within this many domains are no storm. Failures spread over more are one.
                    minimum: 1
                    default: 1
                  maxConcurrent:
                    type: integer
                    description: Fences at once. A place is free again at Released, or once every level has failed once.
                    minimum: 1
                    default: 10
                  maxFencesPerNode:
                    type: object
                    properties:
                      count:
                        type: integer
                        description: How many fences.
                        minimum: 1
                        maximum: 10
                        default: 3
                      within:
                        type: string
                        description: In how long.
                        pattern: ^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h))+$
                        maxLength: 32
                        x-kubernetes-validations:
                        - rule: duration(self) >= duration('1s') && duration(self) <= duration('2160h')
                          message: must be a duration from 1s to 2160h, such as 90s or 5m
                        default: 1h
                    description: The last of these fences leaves the machine off.
                    default: {}
                description: What holds a fence back.
                default: {}
              action:
                type: string
                enum:
                - PowerOff
                - Reboot
                description: Whether a machine that we switched off is switched on after the release.
                default: Reboot
              release:
                type: string
                enum:
                - DeleteNode
                - None
                - OutOfService
                description: OutOfService taints the node and force-deletes its pods. DeleteNode then deletes the Node too.
                  With None, others act on the conditions.
                default: OutOfService
              rejoin:
                type: string
                enum:
                - Automatic
                - Manual
                description: With Manual, a rebooted node waits for `fencing rejoin`.
                default: Automatic
              expireLeaderLeases:
                type: boolean
                description: After the proof, free the Leases of kube-controller-manager and kube-scheduler if that host holds
                  them.
                default: false
              retireOnDelete:
                type: boolean
                description: Whether deleting a Node retires it first.
                default: false
              selfFence:
                type: object
                properties:
                  enabled:
                    type: boolean
                    description: Whether agents arm their watchdogs.
                    default: true
                  isolationTimeout:
                    type: string
                    description: How long one proof lets an agent feed its watchdog.
                    pattern: ^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h))+$
                    maxLength: 32
                    x-kubernetes-validations:
                    - rule: duration(self) >= duration('1s') && duration(self) <= duration('1h')
                      message: must be a duration from 1s to 1h, such as 90s or 5m
                    default: 20s
                  watchdogTimeout:
                    type: string
                    description: The watchdog's time-out.
                    pattern: ^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h))+$
                    maxLength: 32
                    x-kubernetes-validations:
                    - rule: duration(self) >= duration('1s') && duration(self) <= duration('1h')
                      message: must be a duration from 1s to 1h, such as 90s or 5m
                    default: 10s
                  witnesses:
                    type: integer
                    description: Witnesses for each agent. With 0, losing the API server resets the node.
                    minimum: 0
                    maximum: 15
                    default: 5
                description: The agent's watchdog.
                default: {}
              storageFence:
                type: object
                properties:
                  classes:
                    type: array
                    items:
                      type: string
                      description: A NetworkFenceClass.
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      maxLength: 253
                    description: The names of CSI-Addons NetworkFenceClasses.
                    minItems: 1
                    maxItems: 8
                  podSelector:
                    type: object
                    properties:
                      matchLabels:
                        type: object
                        additionalProperties:
                          type: string
                          description: A label's value.
                          maxLength: 63
                        description: Labels that must all match.
                        maxProperties: 32
                        default: {}
                      matchExpressions:
                        type: array
                        items:
                          type: object
                          properties:
                            key:
                              type: string
                              description: The label's key.
                              minLength: 1
                              maxLength: 317
                            operator:
                              type: string
                              enum:
                              - DoesNotExist
                              - Exists
                              - In
                              - NotIn
                              description: How the label is tested.
                            values:
                              type: array
                              items:
                                type: string
                                description: A label's value.
                                maxLength: 63
                              description: The values for In and NotIn.
                              maxItems: 5000
                              default: []
                          required:
                          - key
                          - operator
                          x-kubernetes-validations:
                          - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                            message: In and NotIn need values; Exists and DoesNotExist take none
                        description: Tests that must all pass.
                        maxItems: 32
                        default: []
                    description: The pods whose owners accept that the old copy may run on, without its volumes. {} selects
                      all.
                required:
                - classes
                - podSelector
                description: Also cut the node off from its storage, and move the pods that this makes safe.
              crashDump:
                type: object
                properties:
                  noticeWithin:
                    type: string
                    description: How long the Off of a silent machine waits for word from its crash kernel.
                    pattern: ^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h))+$
                    maxLength: 32
                    x-kubernetes-validations:
                    - rule: duration(self) >= duration('1s') && duration(self) <= duration('1h')
                      message: must be a duration from 1s to 1h, such as 90s or 5m
                    default: 30s
                  dumpWithin:
                    type: string
                    description: How long a machine that sent that word is left to write its dump.
                    pattern: ^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h))+$
                    maxLength: 32
                    x-kubernetes-validations:
                    - rule: duration(self) >= duration('1s') && duration(self) <= duration('24h')
                      message: must be a duration from 1s to 24h, such as 90s or 5m
                    default: 15m
                  interrupt:
                    type: boolean
                    description: Whether one NMI is sent first, so that a hung kernel dumps too.
                    default: false
                description: Lets a crashed kernel write its dump. Unset means off.
            description: The policy.
            default: {}
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
                description: The generation that this status describes.
              nodes:
                type: integer
                description: How many nodes the policy covers.
              unhealthy:
                type: integer
                description: How many of them are unhealthy.
              holdingBack:
                type: boolean
                description: Whether a storm keeps the policy from fencing.
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                      description: The condition's name.
                      maxLength: 316
                    status:
                      type: string
                      enum:
                      - 'False'
                      - 'True'
                      - Unknown
                      description: Whether it holds.
                    reason:
                      type: string
                      description: Why, in one word.
                    message:
                      type: string
                      description: Why, in a sentence.
                    lastTransitionTime:
                      type: string
                      description: When the status last changed.
                      format: date-time
                    observedGeneration:
                      type: integer
                      description: The generation that it describes.
                  required:
                  - type
                  - status
                description: The object's conditions.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
            description: What the policy sees.
        description: When and how nodes are fenced. With no policy nothing is automatic, and requests use the defaults.
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Nodes
      jsonPath: .status.nodes
      type: integer
    - name: Unhealthy
      jsonPath: .status.unhealthy
      type: integer
    - name: Holding-Back
      jsonPath: .status.holdingBack
      type: boolean
    - name: Dry-Run
      jsonPath: .spec.dryRun
      type: boolean
    - name: Priority
      jsonPath: .spec.priority
      type: integer
      priority: 1
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodefences.nodefencing.io
spec:
  group: nodefencing.io
  names:
    kind: NodeFence
    plural: nodefences
    singular: nodefence
    categories:
    - fencing
  scope: Cluster
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            properties:
              nodeName:
                type: string
                description: The node to fence.
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                maxLength: 253
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: cannot be changed
              nodeUID:
                type: string
                description: The Node's UID. Filled in if empty.
                maxLength: 128
                x-kubernetes-validations:
                - rule: oldSelf == '' || self == oldSelf
                  message: cannot be changed once it is set
                default: ''
              bootID:
                type: string
                description: The boot to fence. Filled in if empty.
                maxLength: 256
                x-kubernetes-validations:
                - rule: oldSelf == '' || self == oldSelf
                  message: cannot be changed once it is set
                default: ''
              action:
                type: string
                enum:
                - PowerOff
                - Reboot
                description: Unset means the policy's.
              reason:
                type: string
                description: Why, for the record.
                maxLength: 1024
                default: ''
              force:
                type: boolean
                description: Skip the limits, the maintenance lease and quorum. Proof is still needed.
                default: false
              confirmedOff:
                type: boolean
                description: An admin's word that the machine is off. It counts as proof.
                default: false
              cancel:
                type: boolean
                description: Withdraws the fence, unless it has acted.
                default: false
              rejoin:
                type: boolean
                description: Lets the node come back, and switches on a machine that was left off.
                default: false
              source:
                type: string
                enum:
                - Admin
                - Condition
                - Drill
                - MachineHealthCheck
                - NodeHealthCheck
                - Policy
                - Retirement
                - Taint
                description: Who asked.
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: cannot be changed
                default: Admin
              through:
                type: string
                description: 'For a drill: the one level, or the watchdog, that it may use.'
                pattern: ^(watchdog|[1-9][0-9]?|100)?$
                maxLength: 8
                default: ''
            required:
            - nodeName
            description: The request.
          status:
            type: object
            properties:
              phase:
                type: string
                enum:
                - Cancelled
                - Fenced
                - Fencing
                - Pending
                - Recovered
                - Released
                description: 'There is no Failed phase: it keeps retrying, and says why.'
                default: Pending
              reason:
                type: string
                description: What it is doing or waiting for, in one word.
              message:
                type: string
                description: The same in a sentence.
              leader:
                type: string
                description: The controller and term that last wrote this status.
              policy:
                type: string
                description: The FencingPolicy that applies, if any.
              action:
                type: string
                enum:
                - PowerOff
                - Reboot
                description: The action that holds for this fence. Unset means Reboot.
              release:
                type: string
                enum:
                - DeleteNode
                - None
                - OutOfService
                description: The release that holds for it. Unset means OutOfService.
              rejoin:
                type: string
                enum:
                - Automatic
                - Manual
                description: The rejoin that holds for it. Unset means Automatic.
              repeatLimit:
                type: boolean
                description: The node has reached maxFencesPerNode, so it is left off.
              systemUUID:
                type: string
                description: The machine's UUID, kept in case the Node goes.
              providerID:
                type: string
                description: The Node's providerID, kept likewise.
              nodeLabels:
                type: object
                additionalProperties:
                  type: string
                description: The labels that its devices' addresses need, kept likewise.
              nodeAnnotations:
                type: object
                additionalProperties:
                  type: string
                description: The annotations that they need, kept likewise.
              actedBy:
                type: array
                items:
                  type: string
                description: The methods of fencing that have touched the machine.
              commands:
                type: array
                items:
                  type: object
                  properties:
                    device:
                      type: string
                      description: The FenceDevice.
                    state:
                      type: string
                      enum:
                      - OffSent
                      - 'On'
                      - OnSent
                      description: The last command, stored before it is sent. On is read back.
                  required:
                  - device
                  - state
                description: The devices that we have switched.
              trusted:
                type: array
                items:
                  type: object
                  properties:
                    device:
                      type: string
                      description: The FenceDevice.
                    address:
                      type: string
                      description: Its address for this node.
                    options:
                      type: object
                      additionalProperties:
                        type: string
                      description: Its options for this node.
                  required:
                  - device
                  - address
                description: Those of them that had read On while the node was alive, as they were set then.
              untrusted:
                type: array
                items:
                  type: object
                  properties:
                    device:
                      type: string
                      description: The FenceDevice.
                    address:
                      type: string
                      description: Its address for this node.
                    options:
                      type: object
                      additionalProperties:
                        type: string
                      description: Its options for this node.
                  required:
                  - device
                  - address
                description: The others, as they were set for their Off.
              allLevelsFailed:
                type: boolean
                description: Every device level has failed once.
              watchdog:
                type: object
                properties:
                  leaseUID:
                    type: string
                    description: The agent's Lease that the fence relies on.
                  void:
                    type: boolean
                    description: The boot outlived the deadline, so no deadline is proof again.
                required:
                - leaseUID
                description: Set once the fence relies on the watchdog.
              crash:
                type: object
                properties:
                  interrupted:
                    type: boolean
                    description: One NMI may have been sent. It is stored first, and never repeated.
                  noticed:
                    type: boolean
                    description: The notice has come, so the fence relies on the NoExecute taint.
                  void:
                    type: boolean
                    description: The boot outlived that notice, so it is no proof again.
                  over:
                    type: boolean
                    description: The time for the dump has passed, and the machine has read Off since.
                description: Set once the fence has interrupted the kernel, or heard of its crash.
              storage:
                type: object
                properties:
                  blocks:
                    type: array
                    items:
                      type: object
                      properties:
                        networkFence:
                          type: string
                          description: The NetworkFence, stored before it is made.
                        className:
                          type: string
                          description: Its NetworkFenceClass.
                        driver:
                          type: string
                          description: The CSI driver of that class.
                        cidrs:
                          type: array
                          items:
                            type: string
                          description: The addresses that it cuts off.
                        state:
                          type: string
                          enum:
                          - Blocking
                          - Lifted
                          - Lifting
                          description: Lifting is stored before it is asked for, and Lifted once it has succeeded.
                        clusterID:
                          type: string
                          description: The storage cluster of that class, if it names one.
                      required:
                      - networkFence
                      - className
                      - driver
                      - cidrs
                      - state
                    description: Each NetworkFence of this fence.
                  proof:
                    type: object
                    properties:
                      kind:
                        type: string
                        enum:
                        - Confirmation
                        - CrashKernel
                        - NewBoot
                        - PowerOff
                        - StorageFence
                        - WatchdogDeadline
                        description: What showed that the node is safe.
                      time:
                        type: string
                        description: When.
                        format: date-time
                      message:
                        type: string
                        description: The same in a sentence.
                      bootID:
                        type: string
                        description: The boot that has stopped.
                      devices:
                        type: array
                        items:
                          type: string
                        description: The FenceDevices that read back Off.
                    required:
                    - kind
                    - time
                    - message
                    description: Set while the node is cut off. It releases only covered pods.
                  volumes:
                    type: array
                    items:
                      type: string
                    description: The volumes of the covered pods, stored before those are deleted, so that they are freed.
                description: Set once the fence cuts the node off from its storage.
              proof:
                type: object
                properties:
                  kind:
                    type: string
                    enum:
                    - Confirmation
                    - CrashKernel
                    - NewBoot
                    - PowerOff
                    - StorageFence
                    - WatchdogDeadline
                    description: What showed that the node is safe.
                  time:
                    type: string
                    description: When.
                    format: date-time
                  message:
                    type: string
                    description: The same in a sentence.
                  bootID:
                    type: string
                    description: The boot that has stopped.
                  devices:
                    type: array
                    items:
                      type: string
                    description: The FenceDevices that read back Off.
                required:
                - kind
                - time
                - message
                description: Why the node is known to be safe.
              awaitsTaint:
                type: boolean
                description: Its pods are released, but the Node's taint could not be stored yet, so the machine stays off.
              distrusted:
                type: array
                items:
                  type: string
                description: The UID and generation of each FenceDevice whose proof turned out void.
              drillFailure:
                type: string
                description: Why a drill gave up. No other fence does.
              ending:
                type: string
                enum:
                - Cancelled
                - Recovered
                description: The last phase, stored before our marks come off.
              steps:
                type: array
                items:
                  type: object
                  properties:
                    name:
                      type: string
                      description: The step, in one word.
                    time:
                      type: string
                      description: When it was stored.
                      format: date-time
                    message:
                      type: string
                      description: The step in a sentence.
                  required:
                  - name
                  - time
                description: Each step with its time.
              symptoms:
                type: object
                properties:
                  lastHealthy:
                    type: string
                    description: Its last heartbeat, or when a condition turned bad if that was earlier.
                    format: date-time
                  lastHeartbeat:
                    type: string
                    description: When its kubelet last renewed its Lease.
                    format: date-time
                  heartbeatLate:
                    type: boolean
                    description: That was longer ago than its policy's heartbeatLate.
                  conditions:
                    type: array
                    items:
                      type: object
                      properties:
                        type:
                          type: string
                          description: The Node's condition.
                        status:
                          type: string
                          description: Its value.
                        reason:
                          type: string
                          description: Its reason.
                        message:
                          type: string
                          description: Its message.
                      required:
                      - type
                      - status
                    description: Ready unless it was True, and the conditions that its policy names.
                  agent:
                    type: string
                    enum:
                    - Answered
                    - Silent
                    description: Whether its agent answered. Unset if it has none.
                  kernel:
                    type: string
                    enum:
                    - Answered
                    - Silent
                    description: Whether its kubelet's port answered. Unset if it was not tried.
                  power:
                    type: string
                    enum:
                    - 'Off'
                    - 'On'
                    description: What its devices read. Unset if none had answered.
                required:
                - lastHealthy
                description: What we saw of the node before the fence acted.
              failures:
                type: array
                items:
                  type: object
                  properties:
                    method:
                      type: string
                      description: The method of fencing.
                    time:
                      type: string
                      description: When it first failed in this way.
                      format: date-time
                    reason:
                      type: string
                      description: Why, in one word.
                    message:
                      type: string
                      description: The same in a sentence.
                  required:
                  - method
                  - time
                description: Each way in which an attempt failed. At most 16 are kept.
              releasedPods:
                type: object
                properties:
                  count:
                    type: integer
                    description: How many.
                  names:
                    type: array
                    items:
                      type: string
                    description: The first 20, as NAMESPACE/NAME.
                required:
                - count
                description: The pods that the proof lets go.
              evidence:
                type: array
                items:
                  type: object
                  properties:
                    source:
                      type: string
                      description: The FenceDevice whose log has it.
                    message:
                      type: string
                      description: The event, in words.
                    time:
                      type: string
                      description: When, by the controller's clock. Unset if the device could not tell.
                      format: date-time
                  required:
                  - source
                  - message
                description: Its devices' logged events since the node was last healthy. At most 32 are kept.
              logsRead:
                type: array
                items:
                  type: object
                  properties:
                    device:
                      type: string
                      description: The FenceDevice.
                    result:
                      type: string
                      enum:
                      - Failed
                      - Incomplete
                      - NoLog
                      - Read
                      description: NoLog means that its driver reads none.
                    message:
                      type: string
                      description: What went wrong, or what else to know, such as that the log is full.
                  required:
                  - device
                  - result
                description: The devices that have been asked for their event log.
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                      description: The condition's name.
                      maxLength: 316
                    status:
                      type: string
                      enum:
                      - 'False'
                      - 'True'
                      - Unknown
                      description: Whether it holds.
                    reason:
                      type: string
                      description: Why, in one word.
                    message:
                      type: string
                      description: Why, in a sentence.
                    lastTransitionTime:
                      type: string
                      description: When the status last changed.
                      format: date-time
                    observedGeneration:
                      type: integer
                      description: The generation that it describes.
                  required:
                  - type
                  - status
                description: The object's conditions.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
            description: The journal.
            default: {}
        required:
        - spec
        description: 'One fence of one boot of one node: its request, journal and audit record. It outlives the Node.'
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Node
      jsonPath: .spec.nodeName
      type: string
    - name: Phase
      jsonPath: .status.phase
      type: string
    - name: Reason
      jsonPath: .status.reason
      type: string
    - name: Proof
      jsonPath: .status.proof.kind
      type: string
    - name: Source
      jsonPath: .spec.source
      type: string
      priority: 1
    - name: Message
      jsonPath: .status.message
      type: string
      priority: 1
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodemaintenances.nodefencing.io
spec:
  group: nodefencing.io
  names:
    kind: NodeMaintenance
    plural: nodemaintenances
    singular: nodemaintenance
    categories:
    - fencing
  scope: Cluster
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            properties:
              nodeName:
                type: string
                description: The one node that it is for.
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                maxLength: 253
              nodeSelector:
                type: object
                properties:
                  matchLabels:
                    type: object
                    additionalProperties:
                      type: string
                      description: A label's value.
                      maxLength: 63
                    description: Labels that must all match.
                    maxProperties: 32
                    default: {}
                  matchExpressions:
                    type: array
                    items:
                      type: object
                      properties:
                        key:
                          type: string
                          description: The label's key.
                          minLength: 1
                          maxLength: 317
                        operator:
                          type: string
                          enum:
                          - DoesNotExist
                          - Exists
                          - In
                          - NotIn
                          description: How the label is tested.
                        values:
                          type: array
                          items:
                            type: string
                            description: A label's value.
                            maxLength: 63
                          description: The values for In and NotIn.
                          maxItems: 5000
                          default: []
                      required:
                      - key
                      - operator
                      x-kubernetes-validations:
                      - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                        message: In and NotIn need values; Exists and DoesNotExist take none
                    description: Tests that must all pass.
                    maxItems: 32
                    default: []
                description: The nodes that it is for, as they come and go. {} is all.
              stage:
                type: string
                enum:
                - Complete
                - Cordon
                - Drain
                - Idle
                description: Idle only announces the work. Cordon takes the maintenance lease and cordons, Drain also evicts,
                  and Complete undoes both. Deleting the NodeMaintenance implies Complete.
                maxLength: 8
                x-kubernetes-validations:
                - rule: oldSelf == 'Idle' || self in [oldSelf, 'Complete'] || (oldSelf == 'Cordon' && self == 'Drain')
                  message: 'moves only forward: Idle, Cordon, Drain, Complete. To start again, make a new NodeMaintenance'
                default: Idle
              reason:
                type: string
                description: Why, for the record.
                maxLength: 1024
                default: ''
              drainPlan:
                type: array
                items:
                  type: object
                  properties:
                    podPriority:
                      type: integer
                      description: It covers pods of this priority or lower.
                      minimum: -2147483648
                      maximum: 2147483647
                      default: 2147483647
                    podType:
                      type: string
                      enum:
                      - DaemonSet
                      - Default
                      - Static
                      description: It covers pods of this type. Default is every pod of neither other type.
                      default: Default
                    podSelector:
                      type: object
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties:
                            type: string
                            description: A label's value.
                            maxLength: 63
                          description: Labels that must all match.
                          maxProperties: 32
                          default: {}
                        matchExpressions:
                          type: array
                          items:
                            type: object
                            properties:
                              key:
                                type: string
                                description: The label's key.
                                minLength: 1
                                maxLength: 317
                              operator:
                                type: string
                                enum:
                                - DoesNotExist
                                - Exists
                                - In
                                - NotIn
                                description: How the label is tested.
                              values:
                                type: array
                                items:
                                  type: string
                                  description: A label's value.
                                  maxLength: 63
                                description: The values for In and NotIn.
                                maxItems: 5000
                                default: []
                            required:
                            - key
                            - operator
                            x-kubernetes-validations:
                            - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                              message: In and NotIn need values; Exists and DoesNotExist take none
                          description: Tests that must all pass.
                          maxItems: 32
                          default: []
                      description: If set, it covers only pods with these labels.
                description: The order of the drain. Entries go by podType, then by podPriority, and one entry's pods are
                  gone from all the nodes before the next starts. Default pods that no entry covers follow the Default entries,
                  low priority first. DaemonSet and static pods that no entry covers stay.
                maxItems: 32
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: cannot be changed
                default: []
              nodeNames:
                type: array
                items:
                  type: string
                  description: A node.
                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                  maxLength: 253
                description: The nodes that it is for, by name.
                minItems: 1
                maxItems: 1000
              maxUnavailable:
                x-kubernetes-int-or-string: true
                description: 'How many of its nodes may be out at once: a count, or a percentage, which is rounded down but
                  is at least one node. A node''s place is free once it is Ready on a new boot and uncordoned. Unset means
                  1 if there is a `then`, and otherwise all at once.'
                maxLength: 10
                x-kubernetes-validations:
                - rule: 'type(self) == int ? self >= 1 : self.matches(''^((100|[1-9][0-9]?)%|[1-9][0-9]{0,8})$'')'
                  message: must be a count from 1, or a percentage from 1% to 100%
              then:
                type: string
                enum:
                - Drill
                - None
                - PowerOff
                - Reboot
                description: What follows each node's drain. Reboot is a graceful shutdown through its device, and then On.
                  PowerOff leaves it off until the maintenance is complete. Drill is a real fence.
                maxLength: 8
                default: None
              shutdownTimeout:
                type: string
                description: After this a graceful shutdown becomes a hard Off.
                pattern: ^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h))+$
                maxLength: 32
                x-kubernetes-validations:
                - rule: duration(self) >= duration('1s') && duration(self) <= duration('24h')
                  message: must be a duration from 1s to 24h, such as 90s or 5m
                default: 10m
              through:
                type: string
                description: 'For Drill: a level''s number, or watchdog. Empty means the usual order.'
                pattern: ^(watchdog|[1-9][0-9]?|100)?$
                maxLength: 8
                default: ''
            x-kubernetes-validations:
            - rule: '[has(self.nodeName), has(self.nodeSelector), has(self.nodeNames)].exists_one(given, given)'
              message: set exactly one of nodeName and nodeSelector, or else nodeNames
            - rule: self.through == '' || self.then == 'Drill'
              message: 'through is only for then: Drill'
            - rule: self.then == oldSelf.then || (oldSelf.then == 'None' && has(self.nodeName))
              message: then cannot be changed, only added to a maintenance of one nodeName. Make a new NodeMaintenance
            description: The work.
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
                description: The generation that this status describes.
              selected:
                type: integer
                description: How many nodes it selects.
              drained:
                type: integer
                description: How many of them are drained.
              nodes:
                type: array
                items:
                  type: object
                  properties:
                    name:
                      type: string
                      description: The node.
                    reason:
                      type: string
                      description: What the work is doing or waiting for there, in one word.
                    message:
                      type: string
                      description: The same in a sentence.
                    cordoned:
                      type: boolean
                      description: Whether we hold its maintenance lease, and it is cordoned.
                    drained:
                      type: boolean
                      description: Whether every pod that is to go has gone.
                    podsLeft:
                      type: integer
                      description: How many pods are still to go.
                    pods:
                      type: array
                      items:
                        type: string
                      description: The first 10 of them.
                    blockers:
                      type: array
                      items:
                        type: object
                        properties:
                          pod:
                            type: string
                            description: The pod, as NAMESPACE/NAME.
                          reason:
                            type: string
                            description: Why it is still there, in one word.
                          message:
                            type: string
                            description: The same in a sentence.
                          budgets:
                            type: array
                            items:
                              type: string
                            description: The PodDisruptionBudgets that hold it.
                        required:
                        - pod
                        - reason
                        - message
                      description: The first 10 pods that hold the drain up.
                    staying:
                      type: array
                      items:
                        type: object
                        properties:
                          pod:
                            type: string
                            description: The pod, as NAMESPACE/NAME.
                          reason:
                            type: string
                            description: Why it is still there, in one word.
                          message:
                            type: string
                            description: The same in a sentence.
                          budgets:
                            type: array
                            items:
                              type: string
                            description: The PodDisruptionBudgets that hold it.
                        required:
                        - pod
                        - reason
                        - message
                      description: The first 10 pods that the plan names and a drain cannot stop.
                  required:
                  - name
                description: Each node's progress. Past 100 nodes, those that are held up first.
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                      description: The condition's name.
                      maxLength: 316
                    status:
                      type: string
                      enum:
                      - 'False'
                      - 'True'
                      - Unknown
                      description: Whether it holds.
                    reason:
                      type: string
                      description: Why, in one word.
                    message:
                      type: string
                      description: Why, in a sentence.
                    lastTransitionTime:
                      type: string
                      description: When the status last changed.
                      format: date-time
                    observedGeneration:
                      type: integer
                      description: The generation that it describes.
                  required:
                  - type
                  - status
                description: The object's conditions.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
              roll:
                type: object
                properties:
                  places:
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          type: string
                          description: The node.
                        uid:
                          type: string
                          description: Its Node's UID.
                        state:
                          type: string
                          enum:
                          - Back
                          - Failed
                          - Working
                          description: Back is being uncordoned, and Failed stops the roll. Unset means Working.
                        message:
                          type: string
                          description: How its turn ended.
                      required:
                      - name
                      - uid
                    description: The nodes whose turn it is.
                  done:
                    type: array
                    items:
                      type: string
                    description: A short hash of the name of each node that has had its turn.
                  back:
                    type: integer
                    description: How many of its nodes have had their turn.
                  finished:
                    type: boolean
                    description: Every node has had its turn. It then counts as Complete, for good.
                description: Set if it has a `then` or a `maxUnavailable`.
            description: How far it has come.
        required:
        - spec
        description: Planned work on some nodes. It cordons and drains them, and keeps fencing away while they are down.
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Stage
      jsonPath: .spec.stage
      type: string
    - name: Nodes
      jsonPath: .status.selected
      type: integer
    - name: Drained
      jsonPath: .status.drained
      type: integer
    - name: Reason
      jsonPath: .spec.reason
      type: string
    - name: Then
      jsonPath: .spec.then
      type: string
    - name: Back
      jsonPath: .status.roll.back
      type: integer
    - name: Message
      jsonPath: .status.conditions[?(@.type=="Drained")].message
      type: string
      priority: 1
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodelifecycles.nodefencing.io
spec:
  group: nodefencing.io
  names:
    kind: NodeLifecycle
    plural: nodelifecycles
    singular: nodelifecycle
    categories:
    - fencing
  scope: Cluster
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            properties:
              retire:
                type: boolean
                description: 'True: this node is going away for good. Unset means false.'
              lifecycleHooks:
                type: object
                properties:
                  preDrain:
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          type: string
                          description: What must be done first, such as EtcdQuorum.
                          pattern: ^\S+$
                          maxLength: 253
                        owner:
                          type: string
                          description: Who does it, and then removes the hook.
                          pattern: \S
                          maxLength: 512
                      required:
                      - name
                      - owner
                    description: A retirement does not drain while one is left.
                    x-kubernetes-list-type: map
                    x-kubernetes-list-map-keys:
                    - name
                    maxItems: 64
                    default: []
                  preTerminate:
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          type: string
                          description: What must be done first, such as EtcdQuorum.
                          pattern: ^\S+$
                          maxLength: 253
                        owner:
                          type: string
                          description: Who does it, and then removes the hook.
                          pattern: \S
                          maxLength: 512
                      required:
                      - name
                      - owner
                    description: A retirement does not power off or delete the Node while one is left.
                    x-kubernetes-list-type: map
                    x-kubernetes-list-map-keys:
                    - name
                    maxItems: 64
                    default: []
                description: Hooks have no order and no time-out, and only their owner removes them.
                default: {}
            description: What is asked of the node.
            default: {}
          status:
            type: object
            properties:
              phase:
                type: string
                enum:
                - Fenced
                - Fencing
                - Healthy
                - Joining
                - Maintenance
                - Rejoining
                - Retiring
                - Triaged
                description: Where the node is in its life.
              reason:
                type: string
                description: What its planned work is doing or waiting for, in one word.
              message:
                type: string
                description: The same in a sentence.
              wasReady:
                type: boolean
                description: The node has been Ready.
              joined:
                type: boolean
                description: It has been Ready, and its startup taints have gone.
              shutdownBoot:
                type: string
                description: The ID of the boot that announced a graceful shutdown.
              drain:
                type: object
                properties:
                  began:
                    type: string
                    description: When the drain was asked for.
                    format: date-time
                  reached:
                    type: array
                    items:
                      type: object
                      properties:
                        podPriority:
                          type: integer
                          description: It covers pods of this priority or lower.
                          minimum: -2147483648
                          maximum: 2147483647
                        podType:
                          type: string
                          enum:
                          - DaemonSet
                          - Default
                          - Static
                          description: It covers pods of this type. Default is every pod of neither other type.
                        podSelector:
                          type: object
                          properties:
                            matchLabels:
                              type: object
                              additionalProperties:
                                type: string
                                description: A label's value.
                                maxLength: 63
                              description: Labels that must all match.
                              maxProperties: 32
                            matchExpressions:
                              type: array
                              items:
                                type: object
                                properties:
                                  key:
                                    type: string
                                    description: The label's key.
                                    minLength: 1
                                    maxLength: 317
                                  operator:
                                    type: string
                                    enum:
                                    - DoesNotExist
                                    - Exists
                                    - In
                                    - NotIn
                                    description: How the label is tested.
                                  values:
                                    type: array
                                    items:
                                      type: string
                                      description: A label's value.
                                      maxLength: 63
                                    description: The values for In and NotIn.
                                    maxItems: 5000
                                required:
                                - key
                                - operator
                                x-kubernetes-validations:
                                - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                                  message: In and NotIn need values; Exists and DoesNotExist take none
                              description: Tests that must all pass.
                              maxItems: 32
                          description: If set, it covers only pods with these labels.
                    description: The pods that are being evicted. It only grows, so a drain never goes backwards.
                  returning:
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          type: string
                          description: Its kind, namespace and name.
                        since:
                          type: string
                          description: When its first pod to come back was made.
                          format: date-time
                      required:
                      - name
                      - since
                    description: Workloads whose pods came back after an eviction, and now stay.
                required:
                - began
                description: Set while a maintenance or its retirement wants it drained.
              retiringSince:
                type: string
                description: When its retirement began.
                format: date-time
              storageClients:
                type: object
                properties:
                  bootID:
                    type: string
                    description: The boot that uses these addresses.
                  cidrs:
                    type: object
                    additionalProperties:
                      type: array
                      items:
                        type: string
                    description: By NetworkFenceClass, every address that was reported during that boot.
                  nodeAddresses:
                    type: array
                    items:
                      type: string
                    description: The Node's own latest addresses, of earlier boots too, which show up an outdated report.
                required:
                - bootID
                description: The addresses from which it reaches the storage of its policy's storageFence.
              bootID:
                type: string
                description: The boot that the node was last seen on.
              incidents:
                type: array
                items:
                  type: object
                  properties:
                    kind:
                      type: string
                      enum:
                      - UnplannedReboot
                      - WouldFence
                      description: A dry run's wait ran out, or it booted with no fence, maintenance or announced shutdown.
                    time:
                      type: string
                      description: When we noticed.
                      format: date-time
                    message:
                      type: string
                      description: What we saw.
                  required:
                  - kind
                  - time
                description: The newest 20 things that happened to it without a fence.
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                      description: The condition's name.
                      maxLength: 316
                    status:
                      type: string
                      enum:
                      - 'False'
                      - 'True'
                      - Unknown
                      description: Whether it holds.
                    reason:
                      type: string
                      description: Why, in one word.
                    message:
                      type: string
                      description: Why, in a sentence.
                    lastTransitionTime:
                      type: string
                      description: When the status last changed.
                      format: date-time
                    observedGeneration:
                      type: integer
                      description: The generation that it describes.
                  required:
                  - type
                  - status
                description: The object's conditions.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
              power:
                type: object
                properties:
                  maintenance:
                    type: string
                    description: The NodeMaintenance that asked for it.
                  maintenanceUID:
                    type: string
                    description: Its UID.
                  then:
                    type: string
                    enum:
                    - Drill
                    - None
                    - PowerOff
                    - Reboot
                    description: What it asked for.
                  bootID:
                    type: string
                    description: The boot that is to end. No other is shut down.
                  state:
                    type: string
                    enum:
                    - Asking
                    - AwaitingAdmin
                    - Booting
                    - Cutting
                    - Done
                    - Drilling
                    - Failed
                    - 'Off'
                    - ShuttingDown
                    - SwitchingOn
                    description: The step. Each command is stored here before it is sent.
                  since:
                    type: string
                    description: When the step began.
                    format: date-time
                  shutdownTimeout:
                    type: string
                    description: How long the graceful shutdown may take.
                  devices:
                    type: array
                    items:
                      type: string
                    description: The FenceDevices that get a command, and are owed an On.
                  addressed:
                    type: array
                    items:
                      type: string
                    description: A hash of what each of them addressed then.
                  unable:
                    type: array
                    items:
                      type: string
                    description: The FenceDevices that have no graceful shutdown.
                  level:
                    type: integer
                    description: The level that cuts the power, once the shutdown has timed out.
                  fence:
                    type: string
                    description: The NodeFence of a drill.
                  message:
                    type: string
                    description: How it ended.
                required:
                - maintenance
                - maintenanceUID
                - then
                - bootID
                - state
                - since
                - shutdownTimeout
                description: Its present or last planned reboot, power-off or drill.
              drills:
                type: array
                items:
                  type: object
                  properties:
                    device:
                      type: string
                      description: The FenceDevice. Unset for the watchdog.
                    proven:
                      type: string
                      description: When a drill last proved it.
                      format: date-time
                    seconds:
                      type: number
                      description: How long that drill took from its start to its proof.
                    failure:
                      type: string
                      description: Why its last drill failed, if it did.
                description: What drills have shown of its devices and its watchdog.
            description: Where it stands.
        description: The life of the Node of the same name, from joining to gone. The controller makes it, and the Node owns
          it.
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Phase
      jsonPath: .status.phase
      type: string
    - name: Fenceable
      jsonPath: .status.conditions[?(@.type=="Fenceable")].status
      type: string
    - name: Retire
      jsonPath: .spec.retire
      type: boolean
    - name: Message
      jsonPath: .status.message
      type: string
      priority: 1
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fencingpauses.nodefencing.io
spec:
  group: nodefencing.io
  names:
    kind: FencingPause
    plural: fencingpauses
    singular: fencingpause
    categories:
    - fencing
  scope: Cluster
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            properties:
              until:
                type: string
                description: When it ends by itself, such as 2030-01-01T06:00:00Z.
                format: date-time
                pattern: ^[2-8]\d{3}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
              nodeSelector:
                type: object
                properties:
                  matchLabels:
                    type: object
                    additionalProperties:
                      type: string
                      description: A label's value.
                      maxLength: 63
                    description: Labels that must all match.
                    maxProperties: 32
                    default: {}
                  matchExpressions:
                    type: array
                    items:
                      type: object
                      properties:
                        key:
                          type: string
                          description: The label's key.
                          minLength: 1
                          maxLength: 317
                        operator:
                          type: string
                          enum:
                          - DoesNotExist
                          - Exists
                          - In
                          - NotIn
                          description: How the label is tested.
                        values:
                          type: array
                          items:
                            type: string
                            description: A label's value.
                            maxLength: 63
                          description: The values for In and NotIn.
                          maxItems: 5000
                          default: []
                      required:
                      - key
                      - operator
                      x-kubernetes-validations:
                      - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                        message: In and NotIn need values; Exists and DoesNotExist take none
                    description: Tests that must all pass.
                    maxItems: 32
                    default: []
                description: The nodes that it is for, as they come and go. Empty is all.
                default: {}
              reason:
                type: string
                description: Why, for the record.
                maxLength: 1024
                default: ''
            required:
            - until
            description: The pause.
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
                description: The generation that this status describes.
              nodes:
                type: integer
                description: How many nodes it pauses.
              armed:
                type: integer
                description: How many of their agents have not recorded that they are disarmed.
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                      description: The condition's name.
                      maxLength: 316
                    status:
                      type: string
                      enum:
                      - 'False'
                      - 'True'
                      - Unknown
                      description: Whether it holds.
                    reason:
                      type: string
                      description: Why, in one word.
                    message:
                      type: string
                      description: Why, in a sentence.
                    lastTransitionTime:
                      type: string
                      description: When the status last changed.
                      format: date-time
                    observedGeneration:
                      type: integer
                      description: The generation that it describes.
                  required:
                  - type
                  - status
                description: The object's conditions.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
            description: How far it has taken effect.
        required:
        - spec
        description: Until it ends, no policy and no health checker starts a fence of its nodes, and their watchdogs are disarmed.
          An admin's request still works, and a fence that has acted runs to its end. Afterwards every wait starts again.
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Until
      jsonPath: .spec.until
      type: string
    - name: Nodes
      jsonPath: .status.nodes
      type: integer
    - name: Active
      jsonPath: .status.conditions[?(@.type=="Active")].status
      type: string
    - name: Disarmed
      jsonPath: .status.conditions[?(@.type=="Disarmed")].status
      type: string
    - name: Reason
      jsonPath: .spec.reason
      type: string
    - name: Message
      jsonPath: .status.conditions[?(@.type=="Disarmed")].message
      type: string
      priority: 1
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fencingremediations.nodefencing.io
spec:
  group: nodefencing.io
  names:
    kind: FencingRemediation
    plural: fencingremediations
    singular: fencingremediation
    categories:
    - fencing
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            properties:
              action:
                type: string
                enum:
                - PowerOff
                - Reboot
                description: The fence's action. Unset means that of the node's policy.
            description: The request, copied from the template.
            default: {}
          status:
            type: object
            properties:
              nodeName:
                type: string
                description: The node that it is about.
              nodeUID:
                type: string
                description: That Node's UID.
              bootID:
                type: string
                description: The boot that it is about.
              fence:
                type: string
                description: The NodeFence that serves it, once there is one.
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                      description: The condition's name.
                      maxLength: 316
                    status:
                      type: string
                      enum:
                      - 'False'
                      - 'True'
                      - Unknown
                      description: Whether it holds.
                    reason:
                      type: string
                      description: Why, in one word.
                    message:
                      type: string
                      description: Why, in a sentence.
                    lastTransitionTime:
                      type: string
                      description: When the status last changed.
                      format: date-time
                    observedGeneration:
                      type: integer
                      description: The generation that it describes.
                  required:
                  - type
                  - status
                description: The object's conditions.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
            description: What became of it.
        description: A health checker's request to fence a node. Deleting it withdraws a fence that has not acted yet.
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Node
      jsonPath: .status.nodeName
      type: string
    - name: Fence
      jsonPath: .status.fence
      type: string
    - name: Succeeded
      jsonPath: .status.conditions[?(@.type=="Succeeded")].status
      type: string
    - name: Reason
      jsonPath: .status.conditions[?(@.type=="Succeeded")].reason
      type: string
    - name: Message
      jsonPath: .status.conditions[?(@.type=="Succeeded")].message
      type: string
      priority: 1
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fencingremediationtemplates.nodefencing.io
spec:
  group: nodefencing.io
  names:
    kind: FencingRemediationTemplate
    plural: fencingremediationtemplates
    singular: fencingremediationtemplate
    categories:
    - fencing
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            properties:
              template:
                type: object
                properties:
                  spec:
                    type: object
                    properties:
                      action:
                        type: string
                        enum:
                        - PowerOff
                        - Reboot
                        description: The fence's action. Unset means that of the node's policy.
                    description: The spec of each FencingRemediation.
                    default: {}
                description: What the health checker copies.
                default: {}
            description: The template.
            default: {}
        description: What a NodeHealthCheck or a MachineHealthCheck names, so that its unhealthy nodes are fenced.
    additionalPrinterColumns:
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
