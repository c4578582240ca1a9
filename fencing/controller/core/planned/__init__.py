"""Planned work: each node's lifecycle, declared maintenance, and retirement."""
