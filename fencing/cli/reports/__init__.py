"""What `status`, `why` and `check` say, as functions of a snapshot of the cluster."""
