"""The agent of one node. It feeds the watchdog only on fresh proof that its node has not been revoked.

`protocol`, `asking`, `witness` and `feeder` decide, with no I/O and no clock. `shell` connects them to the world.
"""
