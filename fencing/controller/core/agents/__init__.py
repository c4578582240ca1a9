"""The controller's side of the agents: their keys, groups and assignments, and noticing that a machine is silent."""
