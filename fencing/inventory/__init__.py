"""Turns an inventory or a peer's configuration into FenceDevices and Secrets, for `fencing import`.

A reader for each format yields `Device`s, `checks` validates them, and `manifests` writes them. Start at `files`.
Whatever a reader leaves out or changes is a warning, and whatever it would have to guess is an error.
"""
