"""The controller's decisions. They do no I/O and read no clock, so the simulation runs this very code.

From the top down: `engine` and `reconcilers`, then `fence`, `planned`, `agents` and `storage` side by side, then
`methods`, `policy`, `health` and `runtime`. Imports point down only.
"""
