"""A real Kubernetes control plane on loopback, with simulated machines for nodes."""

from fencing_simulator.lab.control_plane import ControlPlane
from fencing_simulator.lab.lab import Lab
from fencing_simulator.lab.machine import Machine
from fencing_simulator.lab.programs import program
from fencing_simulator.lab.proxy import Proxy

__all__ = ["ControlPlane", "Lab", "Machine", "Proxy", "program"]
