"""The world around the decisions: the API server, Kubernetes, machines, power devices and the processes."""
