"""One node's way from triage through proof and release to its rejoin. Start reading at `task`."""
