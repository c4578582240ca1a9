"""IPMI v2.0 over LAN. `server` takes packets, `login` opens sessions, and `commands` finds the handler of a command."""
