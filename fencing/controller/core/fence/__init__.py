"""A fence's lifecycle: `triage`, `admission`, `proof`, `release` and `rejoin`, in that order. Start at `task`."""
