# Made by `make generate` from fencing/install. Do not edit.
---
groups:
- name: node-fencing
  rules:
  - alert: FencingProofVoid
    expr: max(fencing_void_proofs) > 0
    for: 0s
    labels:
      severity: critical
    annotations:
      summary: A node was seen alive after it was proved off.
      description: A workload may have two writers. Find the node with `fencing status`, and switch it off by hand.
      runbook: docs/runbooks.md#fencingproofvoid
  - alert: FencingStuck
    expr: max by (phase) (fencing_oldest_fence_seconds{phase=~"Pending|Fencing|Fenced"}) > 300
    for: 0s
    labels:
      severity: critical
    annotations:
      summary: A fence has been in phase {{ $labels.phase }} for over 5 minutes.
      description: The node's pods are not released. `fencing why NODE` says what the fence waits for.
      runbook: docs/runbooks.md#fencingstuck
  - alert: FencingStorm
    expr: max by (policy) (fencing_storm) > 0
    for: 1m
    labels:
      severity: critical
    annotations:
      summary: Too many nodes of policy {{ $labels.policy }} are unhealthy, so fencing holds back.
      description: Look for a common cause, such as a switch. `fencing status` lists the nodes.
      runbook: docs/runbooks.md#fencingstorm
  - alert: FencingNodeHeld
    expr: max by (reason) (fencing_held_nodes{reason!~"Storm|Maintenance"}) > 0
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: A node is due to be fenced, but is held back by {{ $labels.reason }}.
      description: The node's pods are not released. `fencing why NODE` names what holds it.
      runbook: docs/runbooks.md#fencingnodeheld
  - alert: FencingNoLeader
    expr: absent(fencing_leader == 1)
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: No fencing controller is leading.
      description: No node is fenced or released. Look at the controller's pods, and at whether they are scraped.
      runbook: docs/runbooks.md#fencingnoleader
  - alert: FencingLeaderBlind
    expr: max(fencing_watch_live and fencing_leader == 1) == 0
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: The fencing controller cannot see the cluster.
      description: It fences no node until its watch is live again. Read its log.
      runbook: docs/runbooks.md#fencingleaderblind
  - alert: FencingControllerBlind
    expr: max(fencing_blind) > 0
    for: 2m
    labels:
      severity: warning
    annotations:
      summary: A fencing controller cannot see the cluster, though it has reconnected.
      description: It cannot lead until it does. Read the log of the replica that is not ready.
      runbook: docs/runbooks.md#fencingcontrollerblind
  - alert: FencingNodeCannotBeFenced
    expr: max(fencing_unfenceable_nodes) > 0
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: 'Nodes with neither a working device nor an armed watchdog: {{ $value }}.'
      description: If one fails, its pods stay stuck. `fencing check` says what to fix.
      runbook: docs/runbooks.md#fencingnodecannotbefenced
  - alert: FencingDeviceFailing
    expr: max(fencing_devices{state="failing"}) > 0
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: 'Fence devices that fail their check: {{ $value }}.'
      description: A fence that needs one is slower, or gets stuck. `fencing check` says what to fix.
      runbook: docs/runbooks.md#fencingdevicefailing
  - alert: FencingNodeLeftOff
    expr: max by (reason) (fencing_nodes_left_off) > 0
    for: 1m
    labels:
      severity: warning
    annotations:
      summary: A fenced machine is left off ({{ $labels.reason }}).
      description: Its pods are released. Repair it, then run `fencing rejoin NODE`.
      runbook: docs/runbooks.md#fencingnodeleftoff
  - alert: FencingNodeNotRejoining
    expr: max(fencing_oldest_fence_seconds{phase="Released"}) > 1800
    for: 0s
    labels:
      severity: warning
    annotations:
      summary: A node has not rejoined 30 minutes after its release.
      description: Its pods are released. `fencing why NODE` says what it waits for.
      runbook: docs/runbooks.md#fencingnodenotrejoining
  - alert: FencingDrainStuck
    expr: max(fencing_oldest_drain_seconds) > 3600
    for: 0s
    labels:
      severity: warning
    annotations:
      summary: A drain has run for over an hour.
      description: '`fencing why NODE` names the pods and budgets that block it.'
      runbook: docs/runbooks.md#fencingdrainstuck
  - alert: FencingRetirementStuck
    expr: max(fencing_oldest_retirement_seconds) > 7200
    for: 0s
    labels:
      severity: warning
    annotations:
      summary: A retirement has run for over two hours.
      description: '`fencing why NODE` names the hook, pod or device that it waits for.'
      runbook: docs/runbooks.md#fencingretirementstuck
  - alert: FencingPausedForLong
    expr: max(fencing_paused_nodes) > 0
    for: 3h
    labels:
      severity: warning
    annotations:
      summary: 'Fencing has been paused for over three hours. Nodes: {{ $value }}.'
      description: If one fails, its pods stay stuck. `fencing status` names the pause, and `fencing pause --end` ends it.
      runbook: docs/runbooks.md#fencingpausedforlong
  - alert: FencingInternalError
    expr: sum(increase(fencing_internal_errors_total[15m])) > 0
    for: 0s
    labels:
      severity: warning
    annotations:
      summary: The fencing controller has hit a bug.
      description: It keeps trying, and its other work goes on. Its log has the traceback.
      runbook: docs/runbooks.md#fencinginternalerror
  - alert: FencingAgentLacksWitnesses
    expr: 2 * fencing_agent_witnesses_answering < fencing_agent_witnesses and fencing_agent_armed == 1
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: The agent at {{ $labels.instance }} hears fewer than half of its witnesses.
      description: An outage of the API server would reset its node. Check UDP port 9741 between the nodes.
      runbook: docs/runbooks.md#fencingagentlackswitnesses
