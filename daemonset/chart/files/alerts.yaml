# Made by `make generate` from fencing/install. Do not edit.
---
groups:
- name: node-fencing
  rules:
  - alert: FencingProofVoid
    expr: max by (node) (fencing_node_proof_void) > 0
    for: 0s
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.node }} was seen alive after it was proved off.'
      description: A workload may have two writers. Switch the machine off by hand, and run `fencing confirm {{ $labels.node
        }}`.
      runbook: docs/runbooks.md#fencingproofvoid
      runbook_url: docs/runbooks.md#fencingproofvoid
  - alert: FencingStuck
    expr: max by (node, phase) (fencing_node_phase_seconds{phase=~"Pending|Fencing|Fenced"}) > 300
    for: 0s
    labels:
      severity: critical
    annotations:
      summary: The fence of {{ $labels.node }} has been in phase {{ $labels.phase }} for over 5 minutes.
      description: The node's pods are not released. `fencing why {{ $labels.node }}` says what the fence waits for.
      runbook: docs/runbooks.md#fencingstuck
      runbook_url: docs/runbooks.md#fencingstuck
  - alert: FencingStorm
    expr: max by (policy) (fencing_storm) > 0
    for: 1m
    labels:
      severity: critical
    annotations:
      summary: Too many nodes of policy {{ $labels.policy }} are unhealthy, so fencing holds back.
      description: Look for a common cause, such as a switch. `fencing status` lists the nodes.
      runbook: docs/runbooks.md#fencingstorm
      runbook_url: docs/runbooks.md#fencingstorm
  - alert: FencingNodeHeld
    expr: max by (node, reason) (fencing_node_held{reason!~"Storm|Maintenance"}) > 0
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.node }} is due to be fenced, but is held back by {{ $labels.reason }}.'
      description: The node's pods are not released. `fencing why {{ $labels.node }}` names what holds it.
      runbook: docs/runbooks.md#fencingnodeheld
      runbook_url: docs/runbooks.md#fencingnodeheld
  - alert: FencingNoLeader
    expr: absent(fencing_leader == 1)
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: No fencing controller is leading.
      description: No node is fenced or released. Look at the controller's pods, and at whether they are scraped.
      runbook: docs/runbooks.md#fencingnoleader
      runbook_url: docs/runbooks.md#fencingnoleader
  - alert: FencingLeaderBlind
    expr: max(fencing_watch_live and fencing_leader == 1) == 0
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: The fencing controller cannot see the cluster.
      description: It fences no node until its watch is live again. Read its log.
      runbook: docs/runbooks.md#fencingleaderblind
      runbook_url: docs/runbooks.md#fencingleaderblind
  - alert: FencingNodeFenced
    expr: time() - max by (node, source) (fencing_node_fenced_timestamp_seconds{source!~"Drill|Retirement"}) < 3600
    for: 0s
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.node }} was fenced within the last hour (source: {{ $labels.source }}).'
      description: '`fencing history {{ $labels.node }}` tells why, and which pods were released.'
      runbook: docs/runbooks.md#fencingnodefenced
      runbook_url: docs/runbooks.md#fencingnodefenced
  - alert: FencingControllerBlind
    expr: max(fencing_blind) > 0
    for: 2m
    labels:
      severity: warning
    annotations:
      summary: A fencing controller cannot see the cluster, though it has reconnected.
      description: It cannot lead until it does. Read the log of the replica that is not ready.
      runbook: docs/runbooks.md#fencingcontrollerblind
      runbook_url: docs/runbooks.md#fencingcontrollerblind
  - alert: FencingNodeCannotBeFenced
    expr: max by (node) (fencing_node_unfenceable) > 0
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.node }} has neither a working device nor an armed watchdog.'
      description: If it fails, its pods stay stuck. `fencing check {{ $labels.node }}` says what to fix.
      runbook: docs/runbooks.md#fencingnodecannotbefenced
      runbook_url: docs/runbooks.md#fencingnodecannotbefenced
  - alert: FencingDeviceFailing
    expr: max by (node, device) (fencing_node_device_failing) > 0
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: FenceDevice {{ $labels.device }} fails its check for {{ $labels.node }}.
      description: A fence that needs it is slower, or gets stuck. `fencing check {{ $labels.node }}` says what to fix.
      runbook: docs/runbooks.md#fencingdevicefailing
      runbook_url: docs/runbooks.md#fencingdevicefailing
  - alert: FencingNodeLeftOff
    expr: max by (node, reason) (fencing_node_left_off) > 0
    for: 1m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.node }} is fenced, and left off ({{ $labels.reason }}).'
      description: Its pods are released. Repair it, then run `fencing rejoin {{ $labels.node }}`.
      runbook: docs/runbooks.md#fencingnodeleftoff
      runbook_url: docs/runbooks.md#fencingnodeleftoff
  - alert: FencingNodeNotRejoining
    expr: max by (node) (fencing_node_phase_seconds{phase="Released"}) > 1800
    for: 0s
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.node }} has not rejoined 30 minutes after its release.'
      description: Its pods are released. `fencing why {{ $labels.node }}` says what it waits for.
      runbook: docs/runbooks.md#fencingnodenotrejoining
      runbook_url: docs/runbooks.md#fencingnodenotrejoining
  - alert: FencingDrainStuck
    expr: max by (node) (fencing_node_drain_seconds) > 3600
    for: 0s
    labels:
      severity: warning
    annotations:
      summary: The drain of {{ $labels.node }} has run for over an hour.
      description: '`fencing why {{ $labels.node }}` names the pods and budgets that block it.'
      runbook: docs/runbooks.md#fencingdrainstuck
      runbook_url: docs/runbooks.md#fencingdrainstuck
  - alert: FencingRollStuck
    expr: max by (node, reason) (fencing_node_roll_stuck) > 0
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: A rolling reboot, power-off or drill is stuck at {{ $labels.node }} ({{ $labels.reason }}).
      description: The roll goes no further. `fencing why {{ $labels.node }}` says what it waits for.
      runbook: docs/runbooks.md#fencingrollstuck
      runbook_url: docs/runbooks.md#fencingrollstuck
  - alert: FencingRetirementStuck
    expr: max by (node) (fencing_node_retirement_seconds) > 7200
    for: 0s
    labels:
      severity: warning
    annotations:
      summary: The retirement of {{ $labels.node }} has run for over two hours.
      description: '`fencing why {{ $labels.node }}` names the hook, pod or device that it waits for.'
      runbook: docs/runbooks.md#fencingretirementstuck
      runbook_url: docs/runbooks.md#fencingretirementstuck
  - alert: FencingPausedForLong
    expr: max(fencing_paused_nodes) > 0
    for: 3h
    labels:
      severity: warning
    annotations:
      summary: 'Fencing has been paused for over three hours. Nodes: {{ $value }}.'
      description: If one fails, its pods stay stuck. `fencing status` names the pause, and `fencing pause --end` ends it.
      runbook: docs/runbooks.md#fencingpausedforlong
      runbook_url: docs/runbooks.md#fencingpausedforlong
  - alert: FencingInternalError
    expr: sum(increase(fencing_internal_errors_total[15m])) > 0
    for: 0s
    labels:
      severity: warning
    annotations:
      summary: The fencing controller has hit a bug.
      description: It keeps trying, and its other work goes on. Its log has the traceback.
      runbook: docs/runbooks.md#fencinginternalerror
      runbook_url: docs/runbooks.md#fencinginternalerror
  - alert: FencingAgentLacksWitnesses
    expr: (2 * fencing_agent_witnesses_answering < fencing_agent_witnesses and fencing_agent_armed == 1) * on (job, instance)
      group_left (node) fencing_agent_info
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: The agent of {{ $labels.node }} hears fewer than half of its witnesses.
      description: An outage of the API server would reset its node. Check UDP port 9741 between the nodes.
      runbook: docs/runbooks.md#fencingagentlackswitnesses
      runbook_url: docs/runbooks.md#fencingagentlackswitnesses
