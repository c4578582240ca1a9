"""The ways to fence a node."""
