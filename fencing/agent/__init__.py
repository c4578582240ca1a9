"""The agent of one node. It feeds the watchdog only on fresh proof that its node has not been revoked.

`protocol` and its parts decide, with no I/O and no clock. `feeder` drives the watchdog, and `shell` runs both.
"""
