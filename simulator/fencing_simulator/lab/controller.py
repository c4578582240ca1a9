"""A real `fencing controller` process, with a link to the API server that a test can spoil."""

import http.client
import re
from collections.abc import Sequence
from pathlib import Path

from fencing_simulator.lab.control_plane import ControlPlane
from fencing_simulator.lab.install import CONTROLLER_ACCOUNT, NAMESPACE
from fencing_simulator.lab.processes import FENCING, Process, free_port


class Controller(Process):
    """With `direct`, its requests skip `proxy`, whose cost would show in a benchmark."""

    def __init__(self, plane: ControlPlane, args: Sequence[str], log_path: Path, direct: bool) -> None:
        self._plane = plane
        self.proxy = plane.proxy()
        self.metrics_port = free_port()
        kubeconfig = plane.kubeconfig_for(NAMESPACE, CONTROLLER_ACCOUNT, server=None if direct else self.proxy.url)
        flags = [f"--kubeconfig={kubeconfig}", f"--metrics-address=127.0.0.1:{self.metrics_port}", *args]
        super().__init__([*FENCING, "controller", *flags], log_path)

    @property
    def api_server(self) -> str | None:
        """The control-plane node whose API server it last said that it uses."""
        ips = re.findall(r"Using the API server at ([\d.]+):", self.log())
        return next((name for name, member in self._plane.members.items() if member.ip in ips[-1:]), None)

    def ready(self) -> bool:
        try:
            return self._get("/readyz")[0] == 200
        except (OSError, http.client.HTTPException):
            return False

    def metrics(self) -> str:
        return self._get("/metrics")[1]

    def _get(self, path: str) -> tuple[int, str]:
        connection = http.client.HTTPConnection("127.0.0.1", self.metrics_port, timeout=30)
        try:
            connection.request("GET", path)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()
        finally:
            connection.close()
