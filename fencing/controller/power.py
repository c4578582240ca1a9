"""Carrying out power steps, each in a thread of its own, so that a device that hangs delays no other."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import assert_never

from fencing.api import identity
from fencing.api.objects import Secret
from fencing.controller.core.runtime.steps import Operate, ReadLog
from fencing_drivers import ConfigError, EventLog, Outcome, Power
from fencing_drivers.switch import Switch

# A BMC has few sessions, so one is kept only while a node is in trouble.
IDLE_SESSION = 45.0
AFTER_A_CHECK = 1.0  # a fence that waited for the check goes on in its session
REFUSAL_KEPT = 900.0  # a Switch holds off a refused login by itself, so it must outlive the gap between two checks


@dataclass
class _Session:
    switch: Switch
    settings: object
    close_at: float = math.inf
    forget_at: float = math.inf


class Devices:
    def __init__(self, leads: Callable[[str], bool], outdated: Callable[[Operate], bool] = lambda step: False) -> None:
        self._leads, self._outdated = leads, outdated
        self._lock = threading.Lock()
        self._sessions: dict[tuple[str, str], _Session] = {}

    def start(self, term: str, step: Operate, secret: Secret | None, done: Callable[[Outcome], object]) -> None:
        try:
            _in_background(lambda: self._operate(term, step, secret, done))
        except RuntimeError as error:
            done(Outcome(error=f"cannot start a thread for the device: {error}", cause="DeviceError"))

    def read_log(self, step: ReadLog, secret: Secret | None, done: Callable[[EventLog], object]) -> None:
        def read() -> EventLog:
            try:
                session = self._session(step.read, secret)
            except (ConfigError, ValueError) as error:
                return EventLog(error=str(error))
            log = session.switch.read_event_log(step.read.timeout, step.seconds)
            self._keep(session, IDLE_SESSION, failed=bool(log.error))
            return log

        try:
            _in_background(lambda: done(read()))
        except RuntimeError as error:
            done(EventLog(error=f"cannot start a thread for the device: {error}"))

    def close_idle(self, *, everything: bool = False) -> list[threading.Thread]:
        with self._lock:
            now = math.inf if everything else time.monotonic()
            idle = [session for session in self._sessions.values() if session.close_at <= now]
            for session in idle:
                session.close_at = math.inf
            self._sessions = {key: session for key, session in self._sessions.items() if session.forget_at > now}
            return [_in_background(session.switch.close) for session in idle]

    def _operate(self, term: str, step: Operate, secret: Secret | None, done: Callable[[Outcome], object]) -> None:
        try:
            session = self._session(step, secret)
        except (ConfigError, ValueError) as error:
            done(Outcome(error=str(error), cause=ConfigError.cause))
            return
        permit = partial(self._refusal, term, step)
        match step.operation:
            case "read":
                outcome = (session.switch.check if step.routine else session.switch.read)(step.timeout)
            case "off":
                outcome = session.switch.set(Power.OFF, step.timeout, permit, after_read=True)
            case "on":
                outcome = session.switch.set(Power.ON, step.timeout, permit)
            case "interrupt":
                outcome = session.switch.interrupt(step.timeout, permit)
            case "shutdown":
                outcome = session.switch.shut_down(step.timeout, permit)
            case _:
                assert_never(step.operation)
        self._keep(session, AFTER_A_CHECK if step.routine else IDLE_SESSION, failed=bool(outcome.error))
        done(outcome)

    def _keep(self, session: _Session, seconds: float, *, failed: bool) -> None:
        with self._lock:
            session.close_at = time.monotonic() + seconds
            session.forget_at = session.close_at + (REFUSAL_KEPT if failed else 0.0)

    def _refusal(self, term: str, step: Operate, uuid: str | None) -> str | None:
        """Safety rules 2, 3 and 5, asked just before each send."""
        if step.device.spec.check_identity and identity.compare(step.system_uuid, uuid) == "Mismatch":
            return "it belongs to another machine"
        if self._outdated(step):
            return "the node's boot or the device's address has changed since the Off was decided"
        return None if self._leads(term) else "this controller no longer leads"

    def _session(self, step: Operate, secret: Secret | None) -> _Session:
        device, key = step.device, (step.node, step.device.name)
        address, options = device.resolve(step.node_metadata, step.provider_id)
        settings = (address, options, _login(device.secret_for(step.node), secret), device.spec.check_identity)
        with self._lock:
            old = self._sessions.get(key)
            if old and old.settings == settings:
                old.close_at = old.forget_at = math.inf
                return old
        session = _Session(Switch(*settings[:3], identify=settings[3]), settings)
        with self._lock:
            if replaced := self._sessions.get(key):
                _in_background(replaced.switch.close)
            self._sessions[key] = session
        return session


def _login(name: str, secret: Secret | None) -> dict[str, str]:
    if secret is None:
        if name:
            raise ValueError(
                f"there is no Secret {name} in the controller's namespace. Create it, or correct secretName"
            )
        return {}
    try:
        return {key: value.decode() for key, value in secret.data.items()}
    except UnicodeDecodeError:
        raise ValueError(f"a value in Secret {name} is not UTF-8 text") from None


def _in_background(work: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=work, name="power", daemon=True)
    thread.start()
    return thread
