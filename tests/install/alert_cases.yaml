# For each alert: the series that set it off, the minute by which it fires, its labels then, and series that must not.
FencingProofVoid:
  firing: {'fencing_node_proof_void{node="w"}': _ 1x200}
  minute: 1
  labels: {node: w}
  quiet: {fencing_void_proofs: 0x200}
FencingStuck:
  firing: {'fencing_node_phase_seconds{node="w",phase="Fencing"}': 0+60x200}
  minute: 6
  labels: {node: w, phase: Fencing}
  quiet: {'fencing_node_phase_seconds{node="w",phase="Released"}': 0+60x200}
FencingStorm:
  firing: {'fencing_storm{policy="workers"}': 1x200, 'fencing_storm{policy="other"}': 0x200}
  minute: 1
  labels: {policy: workers}
  quiet: {'fencing_storm{policy="workers"}': 0x200}
FencingNodeHeld:
  firing: {'fencing_node_held{node="w",reason="Quorum"}': 1x200}
  minute: 5
  labels: {node: w, reason: Quorum}
  quiet: {'fencing_node_held{node="w",reason="Storm"}': 1x200, 'fencing_node_held{node="x",reason="Maintenance"}': 1x200}
FencingNoLeader:
  firing: {'fencing_leader{pod="a"}': 0x200}
  minute: 2
  quiet: {'fencing_leader{pod="a"}': 0x200, 'fencing_leader{pod="b"}': 1x200}
FencingLeaderBlind:
  firing:
    {'fencing_leader{pod="a"}': 1x200, 'fencing_watch_live{pod="a"}': 0x200,
     'fencing_leader{pod="b"}': 0x200, 'fencing_watch_live{pod="b"}': 1x200}
  minute: 2
  quiet:
    {'fencing_leader{pod="a"}': 1x200, 'fencing_watch_live{pod="a"}': 1x200,
     'fencing_leader{pod="b"}': 0x200, 'fencing_watch_live{pod="b"}': 0x200}
FencingNodeFenced:
  firing: {'fencing_node_fenced_timestamp_seconds{node="w",source="Policy"}': _x70 4190x130}
  minute: 70
  labels: {node: w, source: Policy}
  quiet:
    {'fencing_node_fenced_timestamp_seconds{node="old",source="Policy"}': 60x200,
     'fencing_node_fenced_timestamp_seconds{node="w",source="Drill"}': _x70 4190x130}
FencingControllerBlind:
  firing: {'fencing_blind{pod="a"}': 0x200, 'fencing_blind{pod="b"}': 1x200}
  minute: 2
  quiet: {'fencing_blind{pod="a"}': 1 0x200}
FencingNodeCannotBeFenced:
  # The leader changes in the middle of the wait.
  firing:
    {'fencing_node_unfenceable{node="w",pod="a"}': 1x7 stale, 'fencing_node_unfenceable{node="w",pod="b"}': _x8 1x200}
  minute: 15
  labels: {node: w}
  quiet: {'fencing_node_unfenceable{node="w"}': 1x10 stale}
FencingDeviceFailing:
  firing: {'fencing_node_device_failing{node="w",device="bmc"}': 1x200}
  minute: 15
  labels: {node: w, device: bmc}
  quiet: {'fencing_node_device_failing{node="w",device="bmc"}': 1x10 stale}
FencingNodeLeftOff:
  firing: {'fencing_node_left_off{node="w",reason="RepeatLimit"}': 1x200}
  minute: 1
  labels: {node: w, reason: RepeatLimit}
  quiet: {'fencing_node_left_off{node="w",reason="RepeatLimit"}': 1 stale}
FencingNodeNotRejoining:
  firing: {'fencing_node_phase_seconds{node="w",phase="Released"}': 0+60x200}
  minute: 31
  labels: {node: w}
  quiet: {'fencing_node_phase_seconds{node="w",phase="Fencing"}': 0+60x200}
FencingDrainStuck:
  firing: {'fencing_node_drain_seconds{node="w"}': 0+60x200}
  minute: 61
  labels: {node: w}
  quiet: {'fencing_node_drain_seconds{node="w"}': 0+60x50 stale}
FencingRollStuck:
  firing: {'fencing_node_roll_stuck{node="w",reason="NotBack"}': 1x200}
  minute: 5
  labels: {node: w, reason: NotBack}
  quiet: {'fencing_node_roll_stuck{node="w",reason="Waiting"}': 1x3 stale}
FencingRetirementStuck:
  firing: {'fencing_node_retirement_seconds{node="w"}': 0+60x200}
  minute: 121
  labels: {node: w}
  quiet: {'fencing_node_retirement_seconds{node="w"}': 0+60x100 stale}
FencingPausedForLong:
  firing: {fencing_paused_nodes: 2x200}
  minute: 180
  value: 2
  quiet: {fencing_paused_nodes: 0x200}
FencingInternalError:
  firing: {fencing_internal_errors_total: 0x3 1x200}
  minute: 4
  quiet: {fencing_internal_errors_total: 7x200}
FencingAgentLacksWitnesses:
  firing:
    {'fencing_agent_armed{instance="a"}': 1x200, 'fencing_agent_witnesses{instance="a"}': 5x200,
     'fencing_agent_witnesses_answering{instance="a"}': 2x200, 'fencing_agent_info{instance="a",node="w"}': 1x200}
  minute: 5
  labels: {instance: a, node: w}
  quiet:
    {'fencing_agent_armed{instance="half"}': 1x200, 'fencing_agent_witnesses{instance="half"}': 4x200,
     'fencing_agent_witnesses_answering{instance="half"}': 2x200, 'fencing_agent_info{instance="half",node="h"}': 1x200,
     'fencing_agent_info{instance="unarmed",node="u"}': 1x200,
     'fencing_agent_armed{instance="unarmed"}': 0x200, 'fencing_agent_witnesses{instance="unarmed"}': 5x200,
     'fencing_agent_witnesses_answering{instance="unarmed"}': 0x200}
