"""An agent as a witness: it answers its group, and acknowledges revocations to the controller.

The invariant: once an acknowledgement has left, nothing that this witness has said or will say, restarts included,
vouches for that boot at a later time. So an acknowledgement waits for the disk, and for any pledge to end. It also
says for how long the witness has not vouched, and never overstates that.

A pledge covers an uninstall that takes the agents' rights away first. They then live on their witnesses alone, and the
last one to be stopped would have none. So a witness that leaves vouches in advance, and holds itself to that.
"""

from collections import defaultdict

from fencing.agent.asking import PLEDGE_SECONDS
from fencing.agent.memory import Notebook, Pledge
from fencing.api.safety import upholds
from fencing.api.witness import CONTROLLER, HELLO_PERIOD, Answer, Ask, Freshness, Poll, Send, Sighting, Status

_KEPT_REVOCATIONS = 256
_KEPT_CONTROLLERS = 3
_RECENT = 5.0
_CLOCK_ALLOWANCE = 1.1


class Witness:
    def __init__(self, boot_id: str, notebook: Notebook, now: float) -> None:
        self._boot_id = boot_id
        self._notebook = notebook
        self._revoked = {revocation.subject: revocation for revocation in notebook.memory.acknowledged}
        self._pledges = {pledge.node: pledge for pledge in notebook.memory.pledges}
        self._started = self._pledged_at = now
        self._freshness: defaultdict[str, Freshness] = defaultdict(Freshness)
        self._last_asked: dict[str, tuple[Ask, float]] = {}
        self._controllers: dict[str, tuple[object, float]] = {}
        self._owed_acks: dict[tuple[str, str, str], str] = {}
        self._owed_pledges: dict[str, Ask] = {}
        self._serial = 0
        self._leaving = False

    def answer(self, now: float, name: str, question: Ask, api_lost_for: float) -> list[Send] | None:
        """None for a replayed question."""
        if not self._freshness[name].admit(question.boot_id, question.sent):
            return None
        self._last_asked[name] = question, now
        pledge = self._pledges.get(name)
        same_boot = pledge and (pledge.lease_uid, pledge.boot_id) == (question.lease_uid, question.boot_id)
        if question.unguarded:
            if not (pledge and same_boot and not pledge.lapses):
                self._pledge(name, question, lapses=False)
        elif pledge and same_boot and question.sent > pledge.question_sent and not question.holds_pledge:
            del self._pledges[name]
            self._notebook.note(pledges=tuple(self._pledges.values()))
        if self._leaving:
            self._vouch_in_advance(now, name, question)
        revocation = self._revoked.get((name, question.lease_uid, question.boot_id))
        return [Send(name, Answer(question, self._boot_id, revocation, api_lost_for=api_lost_for))]

    def leave(self, now: float) -> None:
        self._leaving = True
        for name, (question, when) in self._last_asked.items():
            if now - when < _RECENT:
                self._vouch_in_advance(now, name, question)

    def _vouch_in_advance(self, now: float, name: str, question: Ask) -> None:
        if question.lease_uid and not question.unguarded:
            self._pledge(name, question, lapses=True)
            self._pledged_at = now
            self._owed_pledges[name] = question

    def _pledge(self, name: str, question: Ask, lapses: bool) -> None:
        self._pledges[name] = Pledge(name, question.lease_uid, question.boot_id, question.sent, lapses)
        self._notebook.note(pledges=tuple(self._pledges.values()))

    def _is_pledged(self, now: float, subject: tuple[str, str, str]) -> bool:
        pledge = self._pledges.get(subject[0])
        if pledge is None or (pledge.node, pledge.lease_uid, pledge.boot_id) != subject:
            return False
        return not pledge.lapses or now - self._pledged_at < PLEDGE_SECONDS * _CLOCK_ALLOWANCE

    def polled(
        self, now: float, poll: Poll, route: object, sighting: Sighting | None, api_lost_for: float
    ) -> list[Send] | None:
        """None for a replayed poll."""
        if not self._freshness[CONTROLLER].admit(poll.session, poll.serial):
            return None
        self._controllers.pop(poll.session, None)
        self._controllers[poll.session] = route, now
        if len(self._controllers) > _KEPT_CONTROLLERS:
            del self._controllers[next(iter(self._controllers))]
        if revocation := poll.revocation:
            self._revoked[revocation.subject] = revocation
            if len(self._revoked) > _KEPT_REVOCATIONS:
                del self._revoked[next(iter(self._revoked))]
            self._notebook.note(acknowledged=tuple(self._revoked.values()))
            if not self._is_pledged(now, revocation.subject):
                self._owed_acks[revocation.subject] = poll.session
        status = Status(poll.session, self._boot_id, self._next_serial(now), poll.sent, api_lost_for, sighting)
        return [Send(CONTROLLER, status, route)]

    def tell_controller(self, now: float, sighting: Sighting | None) -> list[Send]:
        return [
            Send(CONTROLLER, Status(session, self._boot_id, self._next_serial(now), sighting=sighting), route)
            for session, (route, when) in self._controllers.items()
            if now - when < 3.5 * HELLO_PERIOD
        ]

    @property
    def owes(self) -> bool:
        return bool(self._owed_acks or self._owed_pledges)

    def settle(self, now: float) -> list[Send]:
        """What was waiting for the disk."""
        if not self._notebook.on_disk:
            return []
        owed = []
        for subject, session in self._owed_acks.items():
            if session in self._controllers and not self._is_pledged(now, subject):
                age = self._vouched_ago(now, subject[0])
                status = Status(session, self._boot_id, self._next_serial(now), acknowledged=subject, vouched_ago=age)
                owed.append(Send(CONTROLLER, status, self._controllers[session][0]))
        for name, question in self._owed_pledges.items():
            if (name, question.lease_uid, question.boot_id) not in self._revoked:
                # Nobody will be here to repeat it if it is lost.
                owed += [Send(name, Answer(question, self._boot_id, pledged=True))] * 3
        self._owed_acks, self._owed_pledges = {}, {}
        return owed

    @upholds("1: the age of the last vouch")
    def _vouched_ago(self, now: float, name: str) -> float:
        """Any question from the node counts, of whichever boot. An earlier process may have vouched until we began."""
        question, when = self._last_asked.get(name, (None, self._started))
        return 0.0 if name in self._pledges or (question and not question.suspendable) else now - when

    def _next_serial(self, now: float) -> int:
        """Taken from the clock, so that it goes on rising after a restart in the same boot."""
        self._serial = max(self._serial + 1, int(now * 1e6))
        return self._serial
