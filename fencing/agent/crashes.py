"""An agent's part in crash dumps: it prepares its own boot's notice, and passes on those of its group's members.

A crash kernel has no login and no route to a pod, so it sends its notice to its witnesses. They put it into their
reports, where any leader finds it. The notifier, `kdump/node-fencing-notify`, reads what `instructions` returns.
"""

from collections.abc import Callable

from fencing.agent.asking import Asker
from fencing.agent.memory import Memory, Notebook
from fencing.api import crash_notice
from fencing.api.agent_lease import MAX_NOTICES, endpoint
from fencing.api.safety import upholds
from fencing.api.witness_keys import KeyPair


class Crashes:
    def __init__(self, boot_id: str, notebook: Notebook, asker: Asker, new_key: Callable[[], KeyPair]) -> None:
        self._boot_id, self._notebook, self._asker, self._new_key = boot_id, notebook, asker, new_key
        self._heard: dict[str, str] = {}

    @upholds("1: a notice for each boot")
    def own_digest(self) -> str:
        """Empty unless its policy wants crash dumps."""
        memory = self._notebook.memory
        if not (memory.assignment and memory.assignment.dump_within):
            return ""
        if memory.crash_boot != self._boot_id:
            self._notebook.note(crash_boot=self._boot_id, crash_notice=crash_notice.make(self._new_key().secret))
        return crash_notice.digest(self._notebook.memory.crash_notice)

    def take(self, now: float, notice: str) -> bool | None:
        """Whether the notice is news. None if it is of no member's present boot, or if that member still answers."""
        name = self._sender(now, notice)
        if name is None:
            return None
        news = self._heard.get(name) != notice and len(self._heard) < MAX_NOTICES
        if news:
            self._heard[name] = notice
        return news

    def notices(self, now: float) -> dict[str, str]:
        """By node. One is dropped when its node answers again."""
        self._heard = {name: notice for name, notice in self._heard.items() if self._sender(now, notice) == name}
        return dict(self._heard)

    def _sender(self, now: float, notice: str) -> str | None:
        assignment, digest = self._notebook.memory.assignment, crash_notice.digest(notice)
        for peer in assignment.peers if assignment else ():
            if peer.crash_digest == digest and (sighting := self._asker.sighting(peer.name, now)) and sighting.missing:
                return peer.name
        return None


def instructions(memory: Memory, watchdog: str) -> str:
    """For the crash kernel, as lines of words. Empty if it is to do nothing."""
    assignment = memory.assignment
    if not (assignment and assignment.dump_within and memory.crash_notice):
        return ""
    lines = ["version 1", f"boot {memory.crash_boot}", f"notice {memory.crash_notice}"]
    lines.append(f"seconds {round(assignment.dump_within)}")
    if memory.opened_boot == memory.crash_boot:
        lines.append(f"watchdog {watchdog}")
    addresses = (endpoint(peer.address) for peer in assignment.peers if peer.name in assignment.members)
    lines += [f"witness {host} {port}" for host, port in filter(None, addresses)]
    return "".join(f"{line}\n" for line in lines)
