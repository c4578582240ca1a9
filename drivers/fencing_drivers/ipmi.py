"""`ipmi://HOST[:PORT]`: IPMI 2.0 over LAN, with cipher suite 17 or 3."""

import re
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from fencing_drivers import _config, _ipmi_log
from fencing_drivers._errors import MayResume
from fencing_drivers._ipmi_session import APP, CommandUnanswered, IpmiSession
from fencing_drivers._pyghmi import Login, Reply, Request, RoleRefused
from fencing_drivers.contract import (
    Attempt,
    ConfigError,
    Driver,
    DriverError,
    LogEntry,
    LoginRefused,
    Power,
    Unreachable,
    Unsupported,
)

_CHASSIS = 0x00
_STATUS, _SYSTEM_GUID, _ACPI_STATE = Request(_CHASSIS, 0x01), Request(APP, 0x37), Request(APP, 0x07)
_POWER_DOWN, _POWER_UP = Request(_CHASSIS, 0x02, b"\x00"), Request(_CHASSIS, 0x02, b"\x01")
_NMI, _SOFT_SHUTDOWN = Request(_CHASSIS, 0x02, b"\x04"), Request(_CHASSIS, 0x02, b"\x05")
_SET_PRIVILEGE = 0x3B
_OPERATOR, _ADMINISTRATOR = 3, 4

# Completion codes.
_BUSY, _NO_RIGHT = 0xC0, 0xD4
_ABOVE_LIMIT = (0x80, 0x81)
_NO_GUID = (0xC1, 0xCB, 0xD6)  # no such command, no such data, and a command that is disabled
_NOT_OFFERED = (0xC1, 0xC9, 0xCC, 0xD6)  # no such command, two codes for a bad parameter, and disabled
_MAY_BE_RUNNING = (0xC3, 0xCE, 0xCF)  # a time-out inside the BMC, no response available, and a duplicate
# The ACPI states from which a machine wakes with its old memory, though its power bit is clear.
_ASLEEP = {1: "S1", 2: "S2", 3: "S3", 8: "S1 to S3"}
_HIBERNATING = {4: "S4", 9: "S1 to S4"}


class Ipmi(Driver):
    OPTIONS = ("cipher", "privilege")

    def __init__(self, address: str, options: Mapping[str, str], secret: Mapping[str, str]) -> None:
        self._place = _config.place(address, 623)
        self._cipher = _config.choice(options, "cipher", "auto", "17", "3")
        # Operator is all that power control needs, but some BMCs know only a user's own level.
        self._privileges = {"auto": (_ADMINISTRATOR, _OPERATOR), "administrator": (_ADMINISTRATOR,)}.get(
            _config.choice(options, "privilege", "auto", "administrator", "operator"), (_OPERATOR,)
        )
        self._login = Login(
            _field("username", _config.need(secret, "username"), 16),
            _field("password", _config.need(secret, "password"), 20),
            _kg(secret),
        )
        self._hint = _config.login_hint(secret)
        self._session: IpmiSession | None = None
        self._read_with_uuid: tuple[Attempt, list[Reply]] | None = None
        self._was_on: bool | None = None
        # The call that cut the power of a running machine. What that call reads afterwards cannot be sleep.
        self._cut_in: Attempt | None = None

    def uuid(self, attempt: Attempt) -> str | None:
        # `power` is always asked next, so its requests travel with this one.
        self._read_with_uuid = None
        guid, *rest = self._ask(attempt, _SYSTEM_GUID, *self._power_requests(attempt))
        self._read_with_uuid = attempt, rest
        if guid.code in _NO_GUID:
            return None
        # Most BMCs send the bytes as SMBIOS stores them, whatever the IPMI specification says.
        return str(uuid.UUID(bytes_le=_checked("Get System GUID", guid, length=16)[:16]))

    def power(self, attempt: Attempt) -> Power:
        early, self._read_with_uuid = self._read_with_uuid, None
        status, *acpi = (
            early[1] if early and early[0] is attempt else self._ask(attempt, *self._power_requests(attempt))
        )
        self._was_on = bool(_checked("Get Chassis Status", status, length=3)[0] & 1)
        if self._was_on:
            return Power.ON
        if self._cut_in is attempt:
            return Power.OFF
        (state,) = acpi or self._ask(attempt, _ACPI_STATE)
        # The command is optional, and a BMC without it is taken at its power bit.
        number = state.data[0] & 0x7F if state.data and not state.code else None
        if number in _HIBERNATING:
            raise MayResume(f"the machine is hibernating (ACPI {_HIBERNATING[number]}), so its processes may run again")
        if number in _ASLEEP:
            attempt.saw(f"asleep (ACPI {_ASLEEP[number]})")
            return Power.UNKNOWN
        return Power.OFF

    def cut(self, attempt: Attempt) -> None:
        self._cut_in = attempt if self._was_on else None
        self._command(attempt, "power down", _POWER_DOWN, on=False)

    def restore(self, attempt: Attempt) -> None:
        self._command(attempt, "power up", _POWER_UP, on=True)

    def shut_down(self, attempt: Attempt) -> None:
        self._optional_command(attempt, "soft shutdown", _SOFT_SHUTDOWN)

    def interrupt(self, attempt: Attempt) -> None:
        self._optional_command(attempt, "diagnostic interrupt", _NMI)

    def read_event_log(self, attempt: Attempt) -> Iterator[LogEntry | str]:
        return _ipmi_log.read(partial(self._ask, attempt))

    def close(self, attempt: Attempt) -> None:
        self._drop(attempt)

    def _power_requests(self, attempt: Attempt) -> tuple[Request, ...]:
        return (_STATUS, _ACPI_STATE) if self._was_on is False and self._cut_in is not attempt else (_STATUS,)

    def _command(self, attempt: Attempt, what: str, request: Request, on: bool) -> None:
        _checked(what, self._send(attempt, request, on))

    def _optional_command(self, attempt: Attempt, what: str, request: Request) -> None:
        reply = self._send(attempt, request, on=False)
        if reply.code in _NOT_OFFERED:
            raise Unsupported(f"the BMC has no {what} (completion code {reply.code:#04x})")
        _checked(what, reply)

    def _send(self, attempt: Attempt, request: Request, on: bool) -> Reply:
        def obeyed(status: Reply) -> bool:
            return not status.code and bool(status.data) and bool(status.data[0] & 1) == on

        with self._dropping_on_error():
            if not self._session:
                self._log_in(attempt)
            assert self._session
            return self._session.command(attempt, request, _STATUS, obeyed)

    def _ask(self, attempt: Attempt, *requests: Request) -> list[Reply]:
        if self._session and time.monotonic() - self._session.used_at > _config.IDLE_LIMIT:
            self._drop(None)
        with self._dropping_on_error():
            replies = self._session.ask(attempt, *requests) if self._session else self._log_in(attempt, *requests)
            assert self._session
            # Either code may come only of sending several requests at once.
            return [
                self._session.ask(attempt, request)[0] if reply.code in (_BUSY, _NO_RIGHT) else reply
                for request, reply in zip(requests, replies, strict=True)
            ]

    def _log_in(self, attempt: Attempt, *requests: Request) -> list[Reply]:
        """A new session may already read, so `requests` travel with the step that raises its privilege."""
        *fallbacks, last = self._privileges
        for privilege in fallbacks:
            try:
                return self._log_in_as(attempt, privilege, requests)
            except RoleRefused:
                self._drop(None)
        return self._log_in_as(attempt, last, requests)

    def _log_in_as(self, attempt: Attempt, privilege: int, requests: tuple[Request, ...]) -> list[Reply]:
        self._session = session = IpmiSession(self._login, self._cipher, privilege)
        session.open(self._place, attempt)
        raise_privilege = Request(APP, _SET_PRIVILEGE, bytes([privilege]))
        raised, *replies = session.ask(attempt, raise_privilege, *requests)
        if raised.code == _BUSY:
            (raised,) = session.ask(attempt, raise_privilege)
        if raised.code in _ABOVE_LIMIT:
            raise RoleRefused("the BMC refused the login: the user may not control power")
        _checked("the login", raised)
        return replies

    @contextmanager
    def _dropping_on_error(self) -> Iterator[None]:
        try:
            yield
        except CommandUnanswered:
            raise
        except BaseException as error:
            self._drop(None)
            if isinstance(error, OSError):
                raise Unreachable(f"cannot reach the BMC at {self._place}: {error.strerror or error}") from None
            if isinstance(error, LoginRefused):
                raise LoginRefused(f"{error}{self._hint}") from None
            raise

    def _drop(self, attempt: Attempt | None) -> None:
        session, self._session = self._session, None
        if session:
            session.end(attempt)


def _field(key: str, value: str, longest: int, advice: str = "") -> bytes:
    raw = value.encode(errors="surrogateescape")
    if len(raw) > longest:
        raise ConfigError(f"the {key} is longer than the {longest} bytes that IPMI allows{advice}")
    return raw


def _kg(secret: Mapping[str, str]) -> bytes:
    if "hexadecimal_kg" not in secret:
        return _field("kg", secret.get("kg", ""), 20, ". If it is in hex, name the secret's key hexadecimal_kg")
    if secret.get("kg"):
        raise ConfigError("the secret's keys kg and hexadecimal_kg exclude each other")
    digits = secret["hexadecimal_kg"].strip().lower().removeprefix("0x")
    if not re.fullmatch(r"([0-9a-f]{2}){0,20}", digits):
        raise ConfigError("the secret's hexadecimal_kg must be up to 20 bytes, as two hex digits each")
    # A key of zeros is how a BMC shows that it has none.
    return bytes.fromhex(digits).rstrip(b"\0")


def _checked(what: str, reply: Reply, length: int = 0) -> bytes:
    if reply.code == _NO_RIGHT:
        raise LoginRefused(f"the BMC refused {what}: the user lacks the privilege")
    if reply.code:
        kind = Unreachable if reply.code in _MAY_BE_RUNNING else DriverError
        raise kind(f"the BMC answered {what} with completion code {reply.code:#04x}")
    if len(reply.data) < length:
        raise DriverError(f"the BMC's answer to {what} is too short")
    return reply.data
