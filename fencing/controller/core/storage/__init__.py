"""The requests of a storage fence: its NetworkFences, and the pods that they let go. Read `task` first."""
