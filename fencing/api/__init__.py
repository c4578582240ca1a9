"""Our resources and the parts of Kubernetes objects that we read, as small frozen types. No I/O."""
