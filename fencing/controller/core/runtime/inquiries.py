"""Questions that are asked only for the record, and their last answers. No decision waits for one, or rests on one."""

from dataclasses import dataclass

from fencing.controller.core.runtime.events import Answered
from fencing.controller.core.runtime.steps import Knock, ReadLog
from fencing_drivers import EventLog


@dataclass(slots=True)
class Inquiry:
    under_way: bool = False
    started: float = 0.0  # this and the rest tell of the last one that has ended
    finished: float = 0.0
    answer: EventLog | bool | None = None


class Inquiries:
    def __init__(self) -> None:
        self._by_subject: dict[tuple[str, str], Inquiry] = {}
        self.knocks_under_way = 0

    def of(self, node: str, device: str = "") -> Inquiry | None:
        """The reading of that device's log, or without a device the knock at the node."""
        return self._by_subject.get((node, device))

    def begin(self, step: ReadLog | Knock) -> None:
        self._by_subject.setdefault(_subject(step), Inquiry()).under_way = True
        self.knocks_under_way += isinstance(step, Knock)

    def end(self, event: Answered, now: float) -> None:
        if isinstance(step := event.job.step, ReadLog | Knock):
            self._by_subject[_subject(step)] = Inquiry(False, event.job.started, now, event.answer)
            self.knocks_under_way -= isinstance(step, Knock)

    def forget_before(self, instant: float) -> None:
        self._by_subject = {
            key: each for key, each in self._by_subject.items() if each.under_way or each.finished >= instant
        }


def _subject(step: ReadLog | Knock) -> tuple[str, str]:
    return (step.node, "") if isinstance(step, Knock) else (step.read.node, step.read.device.name)
