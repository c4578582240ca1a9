"""Turns an inventory or a peer's configuration into FenceDevices and Secrets, for `fencing import`.

A reader for each format yields `Device`s, `checks` holds them to what the drivers and the API accept, and `manifests`
writes them. Whatever a reader does not carry over becomes a warning, and whatever it would have to guess an error.
"""
