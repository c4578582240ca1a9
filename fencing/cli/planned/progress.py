"""Follows planned work for `--wait`, and prints each new message of the controller with the time."""

from __future__ import annotations

import argparse
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, TypeVar

from fencing.api import durations, times
from fencing.api.changes import Gone, Listed, Scope, Seen
from fencing.api.maintenance import NodeProgress
from fencing.api.objects import Object
from fencing.cli import cluster, output
from fencing.cli.output import Text
from fencing.errors import FencingError

if TYPE_CHECKING:
    from fencing.kube.client import Client

T = TypeVar("T", bound=Object)


class Progress:
    """With `-o`, messages go to standard error, so that standard output holds only the object."""

    def __init__(self, client: Client, args: argparse.Namespace, node_name: str, see: str = "") -> None:
        self._client, self._args, self._see = client, args, see or f"fencing why {node_name}"
        self.tell = output.note if args.output else output.say
        self._last: tuple[str, ...] = ()

    def report_change(self, message: str) -> bool:
        """Prints what the command has changed. True if the user asked to wait."""
        self.tell(message)
        cluster.warn_if_no_controller(self._client, self._args.namespace)
        waits = self._args.wait or self._args.timeout is not None
        if not waits:
            output.note(f"Follow it with: {self._see}")
        return waits

    def versions(self, obj: T) -> Iterator[T]:
        """Yields each new version of the object until it is deleted. It raises at the time-out."""
        timeout = self._args.timeout
        for batch in cluster.changes(self._client, [Scope(type(obj), fields=f"metadata.name={obj.name}")], timeout):
            for event in batch:
                if isinstance(event, Listed | Seen | Gone):
                    found = next(iter(event.objects), None) if isinstance(event, Listed) else event.obj
                    if isinstance(event, Gone) or not isinstance(found, type(obj)) or found.uid != obj.uid:
                        return
                    yield found
        raise FencingError(
            f"stopped waiting after {durations.spoken(timeout)}; the work goes on. {' '.join(self._last[:2])} "
            f"See: {self._see}"
        )

    def say(self, reason: str, *sentences: str) -> None:
        """The first sentence goes beside the reason, and the others below it."""
        if reason and sentences != self._last:
            self._last = sentences
            self.tell(Text(f"{times.stamp(time.time())[11:]}  ", "dim"), Text(reason, "bold"), f": {sentences[0]}")
            for sentence in sentences[1:]:
                self.tell(Text(f"{'':11}{sentence}", "warn"))

    def print(self, obj: Object) -> int:
        from fencing.kube.client import path_of

        if self._args.output:
            output.emit(self._args.output, cluster.as_printed(self._client.request("GET", path_of(type(obj), obj.key))))
        return 0


def lines_of(node: NodeProgress) -> list[str]:
    if not node.pods_left:
        return [node.message]
    unnamed = node.pods_left - len(node.pods[:3])
    left = f"{output.count(node.pods_left, 'pod')} left: {', '.join(node.pods[:3])}"
    return [
        left + (f" and {unnamed} more." if unnamed else "."),
        *([] if node.reason == "Draining" else [node.message]),
    ]
