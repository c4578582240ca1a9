"""The control plane's store, and a quick way back to an earlier state of it."""

import base64
import http.client
import json
from pathlib import Path
from typing import Any

from fencing_simulator.lab.processes import Process, free_port
from fencing_simulator.lab.programs import program

Snapshot = dict[str, tuple[str, str]]
"""Each key's revision and value, in etcd's own base64."""

_EVERYTHING = {"key": base64.b64encode(b"/registry/").decode(), "range_end": base64.b64encode(b"/registry0").decode()}

# The API server keeps these up to date by itself.
_ITS_OWN = (b"/registry/leases/kube-system/apiserver-", b"/registry/ranges/", b"/registry/masterleases/")

_MOST_OPERATIONS = 128


class Etcd:
    def __init__(self, directory: Path) -> None:
        self._port = free_port()
        self.url, peer = f"http://127.0.0.1:{self._port}", f"http://127.0.0.1:{free_port()}"
        self.process = Process(
            [
                program("etcd"),
                f"--data-dir={directory / 'etcd'}",
                f"--listen-client-urls={self.url}",
                f"--advertise-client-urls={self.url}",
                f"--listen-peer-urls={peer}",
                f"--initial-advertise-peer-urls={peer}",
                f"--initial-cluster=default={peer}",
                "--unsafe-no-fsync",
                "--logger=zap",
                "--log-level=error",
            ],
            directory / "etcd.log",
        )

    def answers(self) -> bool:
        try:
            self._call("range", {**_EVERYTHING, "count_only": True})
        except (OSError, http.client.HTTPException):
            return False
        return True

    def snapshot(self) -> Snapshot:
        return {each["key"]: (each["mod_revision"], each["value"]) for each in self._read(keys_only=False)}

    def restore(self, snapshot: Snapshot) -> None:
        """Undo every change since `snapshot`. No finalizer can object, and watchers see ordinary events."""
        now = {each["key"]: each["mod_revision"] for each in self._read(keys_only=True)}
        changed = [key for key, (revision, _) in snapshot.items() if now.get(key) != revision]
        # Deleting first makes a changed object a new one for those who cache by UID and generation.
        self._write([{"request_delete_range": {"key": key}} for key in (now.keys() - snapshot.keys()) | {*changed}])
        for key in changed:
            reply = self._call("put", {"key": key, "value": snapshot[key][1]})
            snapshot[key] = (reply["header"]["revision"], snapshot[key][1])

    def _read(self, keys_only: bool) -> list[dict[str, str]]:
        found = self._call("range", {**_EVERYTHING, "keys_only": keys_only}).get("kvs", [])
        return [each for each in found if not base64.b64decode(each["key"]).startswith(_ITS_OWN)]

    def _write(self, operations: list[dict[str, Any]]) -> None:
        for start in range(0, len(operations), _MOST_OPERATIONS):
            self._call("txn", {"success": operations[start : start + _MOST_OPERATIONS]})

    def _call(self, method: str, body: dict[str, Any]) -> Any:
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=60)
        try:
            connection.request("POST", f"/v3/kv/{method}", json.dumps(body))
            reply = connection.getresponse()
            if reply.status != 200:
                raise http.client.HTTPException(f"etcd answered {reply.status}: {reply.read().decode()}")
            return json.load(reply)
        finally:
            connection.close()
