"""`ipmi://HOST[:PORT]`: IPMI 2.0 over LAN, with cipher suite 17 or 3."""

import time
import uuid
from collections.abc import Mapping

from fencing_drivers import _config
from fencing_drivers._ipmi_session import ADMINISTRATOR, APP, OPERATOR, IpmiSession, RoleRefused
from fencing_drivers.contract import Attempt, ConfigError, Driver, DriverError, LoginRefused, Power, Unreachable

_CHASSIS, _STATUS, _CONTROL = 0x00, 0x01, 0x02
_POWER_DOWN, _POWER_UP = b"\x00", b"\x01"
_SYSTEM_GUID = 0x37
_NO_RIGHT = 0xD4
_NO_GUID = (0xC1, 0xCB, 0xD6)  # no such command, no such data, and a command that is disabled
_IDLE_LIMIT = _config.IDLE_LIMIT


class Ipmi(Driver):
    OPTIONS = ("cipher", "privilege")

    def __init__(self, address: str, options: Mapping[str, str], secret: Mapping[str, str]) -> None:
        self._place = _config.place(address, 623)
        self._cipher = _config.choice(options, "cipher", "auto", "17", "3")
        # Operator is all that power control needs, but some BMCs know only a user's own level.
        self._privileges = {"auto": (ADMINISTRATOR, OPERATOR), "administrator": (ADMINISTRATOR,)}.get(
            _config.choice(options, "privilege", "auto", "administrator", "operator"), (OPERATOR,)
        )
        self._login = (
            _field("username", _config.need(secret, "username"), 16),
            _field("password", _config.need(secret, "password"), 20),
            _field("kg", secret.get("kg", ""), 20),
        )
        self._hint = _config.login_hint(secret)
        self._session: IpmiSession | None = None

    def power(self, attempt: Attempt) -> Power:
        status = _checked("Get Chassis Status", *self._request(attempt, _CHASSIS, _STATUS), length=3)
        return Power.ON if status[0] & 1 else Power.OFF

    def cut(self, attempt: Attempt) -> None:
        _checked("power down", *self._request(attempt, _CHASSIS, _CONTROL, _POWER_DOWN))

    def restore(self, attempt: Attempt) -> None:
        _checked("power up", *self._request(attempt, _CHASSIS, _CONTROL, _POWER_UP))

    def uuid(self, attempt: Attempt) -> str | None:
        code, data = self._request(attempt, APP, _SYSTEM_GUID)
        if code in _NO_GUID:
            return None
        # Most BMCs send the bytes as SMBIOS stores them, whatever the IPMI specification says.
        return str(uuid.UUID(bytes_le=_checked("Get System GUID", code, data, length=16)[:16]))

    def close(self, attempt: Attempt) -> None:
        self._drop(attempt)

    def _request(self, attempt: Attempt, netfn: int, command: int, data: bytes = b"") -> tuple[int, bytes]:
        if self._session and time.monotonic() - self._session.used_at > _IDLE_LIMIT:
            self._drop(None)
        try:
            return (self._session or self._log_in(attempt)).request(attempt, netfn, command, data)
        except BaseException as error:
            self._drop(None)
            if isinstance(error, OSError):
                raise Unreachable(f"cannot reach the BMC at {self._place}: {error.strerror or error}") from None
            if isinstance(error, LoginRefused):
                raise LoginRefused(f"{error}{self._hint}") from None
            raise

    def _log_in(self, attempt: Attempt) -> IpmiSession:
        for privilege in self._privileges:
            self._drop(None)
            self._session = session = IpmiSession(*self._login, self._cipher, privilege)
            try:
                session.open(self._place, attempt)
                break
            except RoleRefused:
                if privilege == self._privileges[-1]:
                    raise
        return session

    def _drop(self, attempt: Attempt | None) -> None:
        session, self._session = self._session, None
        if session:
            session.end(attempt)


def _field(key: str, value: str, longest: int) -> bytes:
    raw = value.encode(errors="surrogateescape")
    if len(raw) > longest:
        raise ConfigError(f"the {key} is longer than the {longest} bytes that IPMI allows")
    return raw


def _checked(what: str, code: int, data: bytes, length: int = 0) -> bytes:
    if code == _NO_RIGHT:
        raise LoginRefused(f"the BMC refused {what}: the user lacks the privilege")
    if code:
        raise DriverError(f"the BMC answered {what} with completion code {code:#04x}")
    if len(data) < length:
        raise DriverError(f"the BMC's answer to {what} is too short")
    return data
