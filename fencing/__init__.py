"""Node fencing for Kubernetes.

Nothing under `fencing` is a public Python interface. The public ones are `fencing_drivers` and `fencing_simulator`.
"""

__version__ = "0.2.0"
