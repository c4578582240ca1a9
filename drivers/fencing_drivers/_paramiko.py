"""The adapter for paramiko, and the only file that uses its private parts. It is pinned exactly.

paramiko has dropped the algorithms that use SHA-1, which old BMCs and PDUs still need. They are put back here, for one
connection at a time. paramiko also does not say what a server offered when nothing matches, so that is recorded.
"""

import hashlib
import socket
from typing import Any

import paramiko
from cryptography.hazmat.primitives import hashes
from paramiko.kex_curve25519 import KexCurve25519
from paramiko.kex_gex import KexGexSHA256
from paramiko.kex_group14 import KexGroup14SHA256


class RsaKey(paramiko.RSAKey):
    """Can also sign and verify with SHA-1, if a connection has agreed on `ssh-rsa`."""

    HASHES = {**paramiko.RSAKey.HASHES, "ssh-rsa": hashes.SHA1}  # type: ignore[misc]


class _Group14Sha1(KexGroup14SHA256):
    name, hash_algo = "diffie-hellman-group14-sha1", hashlib.sha1


class _GroupExchangeSha1(KexGexSHA256):
    name, hash_algo = "diffie-hellman-group-exchange-sha1", hashlib.sha1


# The standard name of an algorithm that paramiko knows only by its older one.
_STANDARD_KEX: dict[str, Any] = {"curve25519-sha256": KexCurve25519}
_LEGACY_KEX: dict[str, Any] = {kex.name: kex for kex in (_Group14Sha1, _GroupExchangeSha1)}
_LEGACY = {*_LEGACY_KEX, "ssh-rsa"}
_Base: Any = paramiko.Transport


class Transport(_Base):  # type: ignore[misc]
    def __init__(self, link: socket.socket, legacy: bool) -> None:
        super().__init__(link)
        self._legacy = legacy
        self._offered: dict[str, list[str]] = {}
        added = _STANDARD_KEX | (_LEGACY_KEX if legacy else {})
        self._kex_info = _Base._kex_info | added
        self._preferred_kex = (*_Base._preferred_kex, *added)
        if legacy:
            self._key_info = _Base._key_info | {"ssh-rsa": RsaKey}
            self._preferred_keys = (*_Base._preferred_keys, "ssh-rsa")

    @property
    def preferred_pubkeys(self) -> tuple[str, ...]:
        usual: tuple[str, ...] = super().preferred_pubkeys
        if not self._legacy:
            return usual
        # paramiko tries only the first RSA signature that the server has not ruled out.
        is_old = self.host_key_type == "ssh-rsa" or "server-sig-algs" not in self.server_extensions
        return ("ssh-rsa", *usual) if is_old else (*usual, "ssh-rsa")

    def mismatch(self) -> str | None:
        """After a handshake that found no algorithm in common: what the server offered, and what to do about it."""
        offered = self._offered
        unmatched = {
            kind: names
            for kind, names, ours in (
                ("key exchange", offered.get("kex_algo_list"), self.preferred_kex),
                ("host key", offered.get("server_key_algo_list"), self.preferred_keys),
                ("cipher", offered.get("client_encrypt_algo_list"), self.preferred_ciphers),
                ("MAC", offered.get("client_mac_algo_list"), self.preferred_macs),
            )
            if names and set(names).isdisjoint(ours)
        }
        if not unmatched:
            return None
        listed = " and ".join(
            f"the {kind} {', '.join([name for name in names if not name.startswith(('kex-strict', 'ext-info'))][:3])}"
            for kind, names in unmatched.items()
        )
        if all(_LEGACY.intersection(names) for names in unmatched.values()):
            return f'offers only {listed}. If it cannot be updated, set the option legacyAlgorithms: "true"'
        return f"offers only {listed}, which we do not support. Update it, or run its commands from a jump host"

    def _really_parse_kex_init(self, *args: object, **kwargs: object) -> Any:
        self._offered = super()._really_parse_kex_init(*args, **kwargs)
        return self._offered
