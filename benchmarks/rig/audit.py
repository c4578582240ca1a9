"""What the controller and the agents ask of the API server, by the server's own audit log."""

import contextlib
import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fencing.api import keys
from fencing_simulator.lab import ControlPlane
from fencing_simulator.lab.install import NAMESPACE

_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["ResponseStarted", "ResponseComplete"],
    "rules": [{"level": "Metadata", "userGroups": [f"system:serviceaccounts:{NAMESPACE}"]}],
}


class Call(NamedTuple):
    account: str
    verb: str
    resource: str
    name: str

    @property
    def writes(self) -> bool:
        return self.verb not in ("get", "list", "watch")


class Audit:
    def __init__(self, log: Path) -> None:
        self._log, self._offset = log, 0

    def calls(self) -> list[Call]:
        """Those since the last time that this was asked."""
        with self._log.open("rb") as file:
            file.seek(self._offset)
            lines = [line for line in file if line.endswith(b"\n")]
        self._offset += sum(map(len, lines))
        return [_call(line) for line in lines]

    def wait_for_quiet(self, seconds: float, timeout: float = 600) -> None:
        """Until nothing but the leader's Lease has been written for so long. If that never comes, counts show it."""
        quiet_since = began = time.monotonic()
        while (now := time.monotonic()) < min(quiet_since + seconds, began + timeout):
            time.sleep(0.5)
            if other_writes(self.calls()):
                quiet_since = now


def other_writes(calls: list[Call]) -> int:
    """How many of the calls write anything but the leader's Lease."""
    return sum(call.writes and (call.resource, call.name) != ("leases", keys.LEADER_LEASE) for call in calls)


@contextlib.contextmanager
def audited_plane() -> Iterator[tuple[ControlPlane, Audit]]:
    with tempfile.TemporaryDirectory() as home:
        policy, log = Path(home, "policy.json"), Path(home, "log")
        policy.write_text(json.dumps(_POLICY))
        log.touch()
        flags = [f"--audit-policy-file={policy}", f"--audit-log-path={log}", "--audit-log-maxsize=10000"]
        with ControlPlane(flags) as plane:
            yield plane, Audit(log)


def _call(line: bytes) -> Call:
    event = json.loads(line)
    about = event.get("objectRef", {})
    account = event["user"]["username"].rpartition(":")[2]
    return Call(account, event["verb"], about.get("resource", ""), about.get("name", ""))
