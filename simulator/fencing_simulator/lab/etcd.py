"""A member of the control plane's etcd, and two ways back to an earlier state: undoing changes, and a backup."""

import base64
import http.client
import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fencing_simulator.lab.processes import Process, free_port
from fencing_simulator.lab.programs import program

Contents = dict[str, tuple[str, str]]
"""Each key's revision and value, in etcd's own base64."""

_EVERYTHING = {"key": base64.b64encode(b"/registry/").decode(), "range_end": base64.b64encode(b"/registry0").decode()}

# The API server keeps these up to date by itself.
_ITS_OWN = (b"/registry/leases/kube-system/apiserver-", b"/registry/ranges/", b"/registry/masterleases/")

_MOST_OPERATIONS = 128


def cluster(directory: Path, names: Sequence[str]) -> list["Etcd"]:
    """Members that know of each other. None is started yet."""
    peers = {name or "default": f"http://127.0.0.1:{free_port()}" for name in names}
    return [Etcd(directory / (f"etcd-{name}" if name else "etcd"), name or "default", peers) for name in names]


class Etcd:
    def __init__(self, data: Path, name: str, peers: dict[str, str]) -> None:
        self._data, self._port = data, free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self._flags = [
            f"--name={name}",
            f"--data-dir={data}",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls={peers[name]}",
            f"--initial-advertise-peer-urls={peers[name]}",
            f"--initial-cluster={','.join(f'{each}={url}' for each, url in peers.items())}",
            "--pre-vote",  # the default from etcd 3.5 on
            "--unsafe-no-fsync",
            "--logger=zap",
            "--log-level=error",
        ]
        self._process: Process | None = None
        self._paused = False

    def set_state(self, running: bool, paused: bool = False) -> None:
        if self._process and not running:
            self._process.kill()
            self._process = None
        elif running and not self._process:
            self._process, self._paused = (
                Process([program("etcd"), *self._flags], self._data.with_suffix(".log")),
                False,
            )
        if self._process and paused != self._paused:
            self._paused = paused
            self._process.pause() if paused else self._process.resume()

    def wait_until_it_answers(self) -> None:
        assert self._process
        self._process.wait_until(self.answers)

    @property
    def leads(self) -> bool:
        if self._process is None or self._paused:
            return False
        status = self._call("maintenance/status", {})
        return bool(status.get("leader") == status["header"]["member_id"])

    def hand_lead_to(self, other: "Etcd") -> None:
        member_id = other._call("maintenance/status", {})["header"]["member_id"]
        self._call("maintenance/transfer-leadership", {"targetID": member_id})

    def copy_data_to(self, backup: Path) -> None:
        """The member must be paused. Its .tmp file is only room that it has reserved."""
        shutil.copytree(self._data, backup / self._data.name, ignore=shutil.ignore_patterns("*.tmp"))

    def take_data_from(self, backup: Path) -> None:
        """The member must be stopped."""
        shutil.rmtree(self._data)
        shutil.copytree(backup / self._data.name, self._data)

    def answers(self) -> bool:
        try:
            self._call("kv/range", {**_EVERYTHING, "count_only": True})
        except (OSError, http.client.HTTPException):
            return False
        return True

    def contents(self) -> Contents:
        return {each["key"]: (each["mod_revision"], each["value"]) for each in self._read(keys_only=False)}

    def undo_changes_since(self, snapshot: Contents) -> None:
        """No finalizer can object, and watchers see ordinary events."""
        now = {each["key"]: each["mod_revision"] for each in self._read(keys_only=True)}
        changed = [key for key, (revision, _) in snapshot.items() if now.get(key) != revision]
        # Deleting first makes a changed object a new one for those who cache by UID and generation.
        self._write([{"request_delete_range": {"key": key}} for key in (now.keys() - snapshot.keys()) | {*changed}])
        for key in changed:
            reply = self._call("kv/put", {"key": key, "value": snapshot[key][1]})
            snapshot[key] = (reply["header"]["revision"], snapshot[key][1])

    def _read(self, keys_only: bool) -> list[dict[str, str]]:
        found = self._call("kv/range", {**_EVERYTHING, "keys_only": keys_only}).get("kvs", [])
        return [each for each in found if not base64.b64decode(each["key"]).startswith(_ITS_OWN)]

    def _write(self, operations: list[dict[str, Any]]) -> None:
        for start in range(0, len(operations), _MOST_OPERATIONS):
            self._call("kv/txn", {"success": operations[start : start + _MOST_OPERATIONS]})

    def _call(self, method: str, body: dict[str, Any]) -> Any:
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=60)
        try:
            connection.request("POST", f"/v3/{method}", json.dumps(body))
            reply = connection.getresponse()
            if reply.status != 200:
                raise http.client.HTTPException(f"etcd answered {reply.status}: {reply.read().decode()}")
            return json.load(reply)
        finally:
            connection.close()
