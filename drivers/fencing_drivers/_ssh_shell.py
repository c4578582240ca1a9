"""Runs commands on a host whose key is pinned. No local key, agent or ssh configuration is ever consulted."""

import base64
import hmac
import io
import logging
import re
import socket
import time
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

import paramiko

from fencing_drivers import _config, _paramiko
from fencing_drivers._errors import UnreachableOrRefused
from fencing_drivers._sockets import abort
from fencing_drivers.contract import Attempt, ConfigError, DriverError, LoginRefused, Unreachable

_MAX_OUTPUT = 1 << 16
_IDLE_LIMIT = _config.IDLE_LIMIT
_CHANNEL_WAIT = 4.0  # for an open connection to answer, before a new one is made

# paramiko logs a traceback for each broken connection, and Python would print it.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Result:
    status: int
    output: str
    errors: str


class _IdleSocket(socket.socket):
    """A socket that reports its end once it is idle. That stops the thread which paramiko keeps for each connection."""

    idle_since: float | None = None

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        since = self.idle_since
        return b"" if since and time.monotonic() - since > _IDLE_LIMIT else super().recv(size, flags)


class Shell:
    def __init__(self, where: _config.Place, secret: Mapping[str, str], legacy: bool) -> None:
        self._place, self._legacy = where, legacy
        self._cut_off_in: Attempt | None = None
        self._host_keys = _pinned(_config.need(secret, "known_hosts"), where)
        self._username = _config.need(secret, "username")
        self._key = _private_key(secret) if "ssh-privatekey" in secret else None
        self._password = "" if self._key else _config.need(secret, "password")
        self._hint = _config.login_hint(secret)
        self._socket: _IdleSocket | None = None
        self._transport: paramiko.Transport | None = None

    def run(self, attempt: Attempt, command: str) -> Result:
        try:
            with attempt.interrupting(lambda: abort(self._socket)), self._channel(attempt) as channel:
                # exec_command waits for its answer, so it cannot hold the gate. The interrupt cuts it off instead.
                with attempt.sending():
                    channel.settimeout(0.05)
                channel.exec_command(command)
                channel.shutdown_write()
                return _collect(channel, attempt)
        except BaseException as error:
            self.close()
            if isinstance(error, paramiko.SSHException | OSError | EOFError):
                why = getattr(error, "strerror", None) or str(error) or "the connection ended"
                raise Unreachable(f"cannot run a command on {self._place}: {why}") from None
            raise
        finally:
            if self._socket:
                self._socket.idle_since = time.monotonic()

    def close(self) -> None:
        for opened in (self._transport, self._socket):
            if opened:
                opened.close()
        self._transport = self._socket = None

    def _channel(self, attempt: Attempt) -> paramiko.Channel:
        if self._socket and self._transport:
            self._socket.idle_since = None
            try:
                return self._transport.open_session(timeout=min(_CHANNEL_WAIT, attempt.remaining()))
            except (paramiko.SSHException, OSError, EOFError):
                # Many PDUs serve one command for each connection. The pinned key says that the next is the same host.
                self.close()
        return self._connect(attempt).open_session(timeout=attempt.remaining())

    def _connect(self, attempt: Attempt) -> paramiko.Transport:
        plain = socket.create_connection((self._place.host, self._place.port), attempt.remaining())
        self._socket = _IdleSocket(fileno=plain.detach())
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._transport = transport = _paramiko.Transport(self._socket, self._legacy)
        transport.banner_timeout = transport.auth_timeout = transport.handshake_timeout = attempt.remaining() + 1
        # A host has several keys, and must show one of the kinds that are pinned.
        security = transport.get_security_options()
        kinds = {kind for kind, _ in self._host_keys}
        security.key_types = sorted(
            security.key_types, key=lambda k: re.sub(r"rsa-sha2-\d+$", "ssh-rsa", k) not in kinds
        )
        try:
            transport.start_client(timeout=attempt.remaining())
        except (paramiko.SSHException, OSError, EOFError):
            if mismatch := transport.mismatch():
                raise ConfigError(f"{self._place} {mismatch}") from None
            raise
        shown = transport.get_remote_server_key()
        if (shown.get_name(), shown.get_base64()) not in self._host_keys:
            raise ConfigError(f"the host key of {self._place} ({shown.fingerprint}) is not the one in known_hosts")
        self._log_in(transport, attempt)
        return transport

    def _log_in(self, transport: paramiko.Transport, attempt: Attempt) -> None:
        try:
            if self._key:
                transport.auth_publickey(self._username, self._key)
            else:
                transport.auth_password(self._username, self._password)
        except paramiko.AuthenticationException as error:
            # paramiko reports a connection that was lost during the login in the same way.
            if "transport shut down" in str(error) or "timeout" in str(error):
                # Some devices hang up on a wrong password, so the second time ends the call.
                kind = UnreachableOrRefused if self._cut_off_in is attempt else Unreachable
                self._cut_off_in = attempt
                raise kind(f"the connection to {self._place} ended during the login") from None
        if not transport.is_authenticated():
            raise LoginRefused(f"{self._place} refused the login{self._hint}")


def _collect(channel: paramiko.Channel, attempt: Attempt) -> Result:
    output, errors = bytearray(), bytearray()
    ended = False
    while not ended:
        attempt.remaining()
        try:
            chunk = channel.recv(_MAX_OUTPUT)
            output += chunk
            ended = not chunk
        except TimeoutError:
            pass
        while channel.recv_stderr_ready() and len(errors) <= _MAX_OUTPUT:
            errors += channel.recv_stderr(_MAX_OUTPUT)
        if len(output) + len(errors) > _MAX_OUTPUT:
            raise DriverError(f"the command printed more than {_MAX_OUTPUT >> 10} KiB")
    if (status := channel.recv_exit_status()) < 0:
        raise Unreachable("the command ended without an exit status")
    return Result(status, output.decode(errors="replace"), errors.decode(errors="replace"))


def _pinned(known_hosts: str, where: _config.Place) -> set[tuple[str, str]]:
    """The keys that OpenSSH would accept for this host. Like it, we fall back on the name without the port."""
    lines = [line.split() for line in known_hosts.splitlines()]
    revoked = {(words[2], words[3]) for words in lines if len(words) > 3 and words[0] == "@revoked"}
    for name in (f"[{where.host}]:{where.port}", where.host):
        keys = {
            (words[1], words[2])
            for words in lines
            if len(words) > 2 and words[0][0] not in "#@" and _matches(words[0], name.lower())
        }
        if keys - revoked:
            return keys - revoked
    raise ConfigError(
        f"the secret's known_hosts has no key for {where}. Get it with: ssh-keyscan -p {where.port} {where.host}"
    )


def _matches(hosts: str, name: str) -> bool:
    if hosts.startswith("|1|"):
        try:
            salt, digest = (base64.b64decode(part) for part in hosts[3:].split("|"))
        except ValueError:
            return False
        return hmac.digest(salt, name.encode(), "sha1") == digest
    hits = [one for one in hosts.lower().split(",") if fnmatchcase(name, one.lstrip("!").replace("[", "[[]"))]
    return bool(hits) and not any(one.startswith("!") for one in hits)


def _private_key(secret: Mapping[str, str]) -> paramiko.PKey:
    for kind in (paramiko.Ed25519Key, paramiko.ECDSAKey, _paramiko.RsaKey):
        try:
            return kind.from_private_key(io.StringIO(secret["ssh-privatekey"].strip() + "\n"))
        except paramiko.PasswordRequiredException:
            raise ConfigError("the secret's ssh-privatekey has a passphrase: give a key without one") from None
        except Exception:
            continue
    raise ConfigError("the secret's ssh-privatekey is not an Ed25519, ECDSA or RSA key as ssh-keygen writes them")
