"""The agent as a state machine: times, API answers and messages go in; requests, messages and an `order` come out.

The invariant: while the Lease may say "armed" for this boot, the watchdog runs with the time-out that it names, and is
fed only within `isolationTimeout` of a question whose answer proves that the boot was not revoked. The proof is a
consistent read that finds no suspension, or the word of half of each list of witnesses that the Lease may hold.

The one exception is an uninstall, which the controller checks for before it takes a deadline as proof.
"""

import math
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from fencing.agent.asking import NEVER, Asker
from fencing.agent.crashes import Crashes
from fencing.agent.effects import Discard, Effect, Exit, Outcome, Save
from fencing.agent.feeder import Mode, Order, WatchdogState
from fencing.agent.lease_client import LeaseClient
from fencing.agent.memory import Memory, Notebook
from fencing.agent.witness import Witness
from fencing.api.agent_lease import Assignment, Report
from fencing.api.witness import Answer, Ask, Message, Poll, ask_period
from fencing.api.witness_keys import KeyPair, KeyRing

_STOP_PATIENCE = 3.0
_FAREWELL = 0.3
_SAVE_RETRY = 1.0


class Identity(msgspec.Struct, frozen=True):
    node: str
    boot_id: str
    address: str = ""
    pod: str = ""
    pod_uid: str = ""
    service_account: str = ""
    service_account_uid: str = ""


class Agent:
    """Each input returns the effects to carry out. Call `tick` at `wake_at`, and give the feeder the newest `order`."""

    def __init__(self, identity: Identity, memory: Memory | None, now: float, new_key: Callable[[], KeyPair]) -> None:
        self.identity = identity
        self._boot = identity.boot_id
        self._new_key = new_key
        self._notebook = Notebook(memory or Memory(KeyRing(new_key(), new_key())))
        self._api = LeaseClient(self._boot, self._notebook, now)
        self._asker = Asker(self._boot, now)
        self._witness = Witness(self._boot, self._notebook, now)
        self._crashes = Crashes(self._boot, self._notebook, self._asker, new_key)
        self._watchdog = WatchdogState()
        self._inherited = self.memory.opened_boot == self._boot  # an earlier process may have left it running
        self._proved_at = NEVER
        self._lists: set[tuple[str, ...]] = set()
        self._isolation = self._api.isolation_timeout
        self._settled = False  # whether an answer can change nothing but the proof
        self._saving = False
        self._save_at = now
        self._disk_trouble = ""
        self._stopped_at: float | None = None
        self._left_at: float | None = None
        self._unguarded_edition = 0  # the first edition of the memory that has `unguarded_boot` set
        self._exit_check_at = math.inf
        self.order = Order()
        self.refusal = "starting"

    @property
    def memory(self) -> Memory:
        return self._notebook.memory

    @property
    def revoked(self) -> bool:
        return self.memory.revoked_boot == self._boot

    @property
    def armed(self) -> bool:
        return self._watchdog.open and bool(self._lists)

    @property
    def has_read(self) -> bool:
        return self._api.has_read

    @property
    def witnesses(self) -> tuple[int, int]:
        """How many it has, and how many of them answer."""
        names = self.memory.recorded.witnesses if self.memory.recorded else ()
        return len(names), self._asker.answering(names)

    @property
    def _has_left(self) -> bool:
        """Whether an uninstall was noticed and saved, so the next process knows that the Lease wrongly says armed."""
        return self._left_at is not None and self._notebook.saved >= self._unguarded_edition

    @property
    def wake_at(self) -> float:
        save_at = math.inf if self._saving or self._notebook.on_disk else self._save_at
        return min(self._api.wake_at, self._asker.wake_at, save_at, self._exit_check_at)

    def tick(self, now: float) -> list[Effect]:
        effects = self._advance(now)
        questions, troubled = self._asker.tick(now)
        effects += questions
        # In an API outage every member is cut off, and the controller has no use for that news.
        outage = self._api.lost_for(now, self._isolation)
        for name in troubled:
            sighting = self._asker.sighting(name, now)
            if sighting and (sighting.missing or not outage):
                effects += self._witness.tell_controller(now, sighting)
        return effects

    def api_answered(self, now: float, outcome: Outcome) -> list[Effect]:
        """The outcome of the one `Read` or `Write` under way."""
        self._api.answered(now, outcome, hurry=self._stopped_at is not None)
        if self._api.lease and self._api.lease.revoked_boot == self._boot:
            self._notebook.note(revoked_boot=self._boot)
        self._rotate_keys()
        self._settled = False
        return self._advance(now)

    def received(self, now: float, sender: str, message: Message, route: object = None) -> list[Effect]:
        """A message that is known to come from `sender`, with any revocation in it known to be signed."""
        lost_for = self._api.lost_for(now, self._isolation)
        replies = None
        if isinstance(message, Ask):
            replies = self._witness.answer(now, sender, message, lost_for)
        elif isinstance(message, Poll):
            replies = self._witness.polled(now, message, route, self._asker.sighting(message.about, now), lost_for)
        elif isinstance(message, Answer) and self._asker.take(now, sender, message):
            replies = []
            self._refresh_proof()
        if replies is None:
            return [Discard()]
        revocation = message.revocation if isinstance(message, Answer | Poll) else None
        if revocation and revocation.subject == (self.identity.node, self.memory.lease_uid, self._boot):
            self._notebook.note(revoked_boot=self._boot)
            self._settled = False
        return [*replies, *self._advance(now)]

    def noticed(self, now: float, notice: str) -> list[Effect]:
        """A datagram in the form of a crash kernel's notice, from anyone."""
        news = self._crashes.take(now, notice)
        if not news:
            return [Discard()] if news is None else []
        self._settled = False
        self._api.read_now(now)
        return self._advance(now)

    def watchdog_changed(self, now: float, state: WatchdogState) -> list[Effect]:
        self._watchdog, self._settled = state, False
        if state.epoch == self.order.epoch and state.open:
            self._inherited = False
            if self._left_at is None or self.revoked:
                self._notebook.note(unguarded_boot="")
        elif state.epoch == self.order.epoch and self.order.mode is Mode.OFF:
            self._inherited = False
            self._notebook.note(opened_boot="")
        return self._advance(now)

    def saved(self, now: float, edition: int, trouble: str = "") -> list[Effect]:
        """The outcome of the one `Save` under way."""
        self._saving, self._disk_trouble, self._settled = False, trouble, False
        if trouble:
            self._save_at = now + _SAVE_RETRY
        else:
            self._notebook.saved = edition
        return self._advance(now)

    def stop(self, now: float) -> list[Effect]:
        if self._stopped_at is None:
            self._stopped_at, self._settled = now, False
            self._api.read_now(now)
        return self._advance(now)

    def _advance(self, now: float) -> list[Effect]:
        effects: list[Effect] = []
        if not self._settled or now >= self._api.wake_at:
            self._notice_uninstall(now)
            self._configure(now)
            wanted = self._decide(now)
            if request := self._api.next_request(now, wanted):
                effects.append(request)
            self._configure(now)
        if not (self._saving or self._notebook.on_disk) and now >= self._save_at:
            self._saving = True
            effects.append(Save(self.memory, self._notebook.edition))
        if self._witness.owes:
            effects += self._witness.settle(now)
        if self._stopped_at is not None:
            self._exit_check_at = now + _FAREWELL / 3
            if self._may_exit(now, now - self._stopped_at):
                effects.append(Exit())
        return effects

    def _configure(self, now: float) -> None:
        assignment = self.memory.assignment or Assignment()
        self._lists = {report.witnesses for report in self._api.promises}
        self._isolation = self._api.isolation_timeout
        self._asker.lease_uid = self.memory.lease_uid
        self._asker.unguarded = self.memory.unguarded_boot == self._boot and bool(self._lists)
        names = set(assignment.members).union(*self._lists)
        self._asker.configure(names, ask_period(self._isolation, assignment.machine_silent), now)
        self._refresh_proof()

    def _refresh_proof(self) -> None:
        if self.revoked:
            return
        vouched = min((self._asker.proof(names, self._api.refused_at) for names in self._lists), default=NEVER)
        self._proved_at = max(self._proved_at, self._api.proved_at, vouched)
        until = self._proved_at + self._isolation
        if until != self.order.until:
            self.order = replace(self.order, until=until)

    def _command(self, mode: Mode, timeout: int, take_over: bool = False) -> None:
        order = self.order
        if (mode, timeout) != (order.mode, order.timeout) or (take_over and not order.take_over):
            self.order = Order(order.epoch + 1, mode, timeout, order.until, take_over)
        if mode is Mode.FEED:
            self._notebook.note(opened_boot=self._boot, timeout_asked=timeout)

    def _decide(self, now: float) -> Report | None:
        """Give the feeder its order. Returns what the Lease should say, or None to leave it as it is."""
        promises, assignment = self._api.promises, self.memory.assignment or Assignment()
        if self.revoked:
            self._command(Mode.EXPIRE, 0, take_over=self._asker.unguarded and self._left_at is None)
            self.refusal, self._settled = "this boot is revoked", self._stopped_at is None
            return None

        witnesses = assignment.witnesses
        ready = not witnesses or now - self._asker.proof(witnesses) < self._isolation
        timeout = math.ceil(assignment.watchdog_timeout)
        why = self._why_not_arm(now, ready)
        if promises and not self._has_left:
            self._command(Mode.FEED, self.memory.timeout_asked or math.ceil(promises[0].watchdog_timeout))
        elif why:
            self._command(Mode.OFF, timeout, take_over=self._inherited)
        else:
            self._command(Mode.FEED, timeout)

        state = self._watchdog
        known = state.epoch == self.order.epoch
        times = assignment.isolation_timeout, float(state.timeout)
        if promises and not why and known and state.open:
            # The Lease says "not armed" for a moment, so that it never names a time-out that does not hold.
            promised = {(report.isolation_timeout, report.watchdog_timeout) for report in promises}
            why = "" if promised == {times} and self.order.timeout == timeout else "its time-outs are changing"
        self.refusal = (state.refusal if known else "") or why

        me = self.identity
        report = Report(
            boot_id=self._boot,
            address=me.address,
            keys=self.memory.keys.published,
            watchdog_kind=state.kind,
            refusal=self.refusal[:1024],
            stopped=self._stopped_at is not None,
            pod=me.pod,
            pod_uid=me.pod_uid,
            service_account=me.service_account,
            service_account_uid=me.service_account_uid,
            suspendable=True,
            crash_digest=self._crashes.own_digest(),
            crash_notices=self._crashes.notices(now),
        )
        self._settled = ready and self._stopped_at is None
        if self.refusal:
            return report if (known or promises) and self._left_at is None else None
        if not (known and state.open):
            return None
        if not ready:
            witnesses = promises[0].witnesses
        return replace(report, armed=True, isolation_timeout=times[0], watchdog_timeout=times[1], witnesses=witnesses)

    def _why_not_arm(self, now: float, witnesses_ready: bool) -> str:
        lease = self._api.lease
        if self._stopped_at is not None:
            return "the agent has stopped"
        if lease is None:
            return "" if self._lists else "it has no Lease yet"
        if lease.revoked_boot:
            return "the revocation of an earlier boot has not been cleared"
        if lease.deleting:
            return "its Lease is being deleted"
        if lease.assignment is None:
            return "the controller has not given it a group yet"
        if lease.assignment.hold:
            return lease.assignment.hold
        if lease.assignment.vouching and not lease.assignment.members:
            return "it has no witnesses"
        if self._lists:
            return ""
        if self._disk_trouble:
            return self._disk_trouble
        if not witnesses_ready:
            return "it waits for half of its witnesses to answer. If that lasts, check UDP between the nodes"
        return "" if now < self.order.until else "it has no fresh proof"

    def _rotate_keys(self) -> None:
        memory = self.memory
        theirs = next(iter(memory.assignment.controller_keys), "") if memory.assignment else ""
        if not memory.keys_follow:
            self._notebook.note(keys_follow=theirs)
        elif theirs != memory.keys_follow and memory.recorded and memory.recorded.keys == memory.keys.published:
            self._notebook.note(keys_follow=theirs, keys=memory.keys.rotated(self._new_key()))

    def _notice_uninstall(self, now: float) -> None:
        if self._stopped_at is None or self._left_at is not None or not self._api.turned_away or self.revoked:
            return
        self._left_at = now
        self._witness.leave(now)
        if self._api.promises:
            # Our witnesses then acknowledge no revocation, in case this is no uninstall after all.
            self._notebook.note(unguarded_boot=self._boot)
            self._unguarded_edition = self._notebook.edition
            self._asker.ask_again(now)

    def _may_exit(self, now: float, waited: float) -> bool:
        """An agent that cannot record its stop goes on feeding, on proof, until it can or is killed."""
        patient = waited < _STOP_PATIENCE
        if self._watchdog.epoch != self.order.epoch or (patient and not self._notebook.on_disk):
            return False
        if self.revoked:
            return True
        if self._left_at is not None:
            return self.order.mode is Mode.OFF and now - self._left_at >= _FAREWELL
        if self._lists:
            return False
        lease = self._api.lease
        return not patient or bool(lease and (lease.revoked_boot or lease.report.stopped))
