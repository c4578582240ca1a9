"""The one source of what gets installed. `fencing manifests` prints it, and `make generate` writes daemonset/."""
