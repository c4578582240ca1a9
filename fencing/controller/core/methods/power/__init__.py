"""Fencing through power devices."""
