# For each alert: the series that set it off, the minute by which it fires, its labels then, and series that must not.
FencingProofVoid:
  firing: {fencing_void_proofs: 0 1x200}
  minute: 1
  quiet: {fencing_void_proofs: 0x200}
FencingStuck:
  firing: {'fencing_oldest_fence_seconds{phase="Fencing"}': 0+60x200}
  minute: 6
  labels: {phase: Fencing}
  quiet: {'fencing_oldest_fence_seconds{phase="Released"}': 0+60x200}
FencingStorm:
  firing: {'fencing_storm{policy="workers"}': 1x200, 'fencing_storm{policy="other"}': 0x200}
  minute: 1
  labels: {policy: workers}
  quiet: {'fencing_storm{policy="workers"}': 0x200}
FencingNodeHeld:
  firing: {'fencing_held_nodes{reason="Quorum"}': 1x200}
  minute: 5
  labels: {reason: Quorum}
  quiet: {'fencing_held_nodes{reason="Storm"}': 3x200, 'fencing_held_nodes{reason="Maintenance"}': 1x200}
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
FencingNodeCannotBeFenced:
  # The leader changes in the middle of the wait.
  firing: {'fencing_unfenceable_nodes{pod="a"}': 2x7 stale, 'fencing_unfenceable_nodes{pod="b"}': _x8 2x200}
  minute: 15
  value: 2
  quiet: {fencing_unfenceable_nodes: 0x200}
FencingDeviceFailing:
  firing: {'fencing_devices{state="failing"}': 3x200}
  minute: 15
  value: 3
  quiet: {'fencing_devices{state="ready"}': 3x200, 'fencing_devices{state="failing"}': 0x200}
FencingNodeLeftOff:
  firing: {'fencing_nodes_left_off{reason="RepeatLimit"}': 1x200}
  minute: 1
  labels: {reason: RepeatLimit}
  quiet: {'fencing_nodes_left_off{reason="RepeatLimit"}': 0x200}
FencingNodeNotRejoining:
  firing: {'fencing_oldest_fence_seconds{phase="Released"}': 0+60x200}
  minute: 31
  quiet: {'fencing_oldest_fence_seconds{phase="Fencing"}': 0+60x200}
FencingDrainStuck:
  firing: {fencing_oldest_drain_seconds: 0+60x200}
  minute: 61
  quiet: {fencing_oldest_drain_seconds: 0+60x50 0x150}
FencingRetirementStuck:
  firing: {fencing_oldest_retirement_seconds: 0+60x200}
  minute: 121
  quiet: {fencing_oldest_retirement_seconds: 0+60x100 0x100}
FencingPausedForLong:
  firing: {fencing_paused_nodes: 2x200}
  minute: 180
  quiet: {fencing_paused_nodes: 0x200}
FencingInternalError:
  firing: {fencing_internal_errors_total: 0x3 1x200}
  minute: 4
  quiet: {fencing_internal_errors_total: 7x200}
FencingAgentLacksWitnesses:
  firing:
    {'fencing_agent_armed{instance="a"}': 1x200, 'fencing_agent_witnesses{instance="a"}': 5x200,
     'fencing_agent_witnesses_answering{instance="a"}': 2x200}
  minute: 5
  labels: {instance: a}
  quiet:
    {'fencing_agent_armed{instance="half"}': 1x200, 'fencing_agent_witnesses{instance="half"}': 4x200,
     'fencing_agent_witnesses_answering{instance="half"}': 2x200,
     'fencing_agent_armed{instance="unarmed"}': 0x200, 'fencing_agent_witnesses{instance="unarmed"}': 5x200,
     'fencing_agent_witnesses_answering{instance="unarmed"}': 0x200}
