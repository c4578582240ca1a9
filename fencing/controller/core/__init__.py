"""The controller's decisions: from a snapshot and a clock reading to the next step. No I/O, no clock, no threads."""
