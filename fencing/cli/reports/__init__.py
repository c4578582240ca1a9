"""What `status`, `why`, `check` and `history` say, as functions of a snapshot of the cluster."""
