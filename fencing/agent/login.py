"""Finding the API server and a login for it, without the `kubernetes` library, which needs too much memory."""

import base64
import contextlib
import os
import ssl
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from fencing import userfiles
from fencing.errors import FencingError
from fencing.kube import dialing

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class _Named(msgspec.Struct, frozen=True):
    name: str = ""
    uid: str = ""


class Claims(msgspec.Struct, frozen=True):
    """What a service account's token says of its bearer."""

    namespace: str = ""
    pod: _Named = _Named()
    serviceaccount: _Named = _Named()


class _Payload(msgspec.Struct):
    claims: Claims = msgspec.field(default=Claims(), name="kubernetes.io")


class Login:
    """Where the API server is, and how we and it prove who we are."""

    def __init__(self, server: str, tls: ssl.SSLContext, token: str | Path, server_name: str = "") -> None:
        try:
            url = urlsplit(server)
            self.host, self.port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
            self.host.encode("idna")
        except ValueError:
            self.host = ""
        if not self.host or url.scheme not in ("https", "http"):
            raise FencingError("the API server's address is not an https:// URL")
        self.prefix = url.path.rstrip("/")
        self.tls = tls if url.scheme == "https" else None
        self.server_name = server_name or self.host
        self.find_again: Callable[[], Login] = lambda: self
        self._source = token
        self._token = token if isinstance(token, str) else token.read_text()
        if not (self._token.isascii() and self._token.strip().isprintable()):
            raise FencingError("the token holds characters that no token has")

    def reload_certificates(self) -> None:
        """A cluster's CA is rotated, and a client's certificate too. If their files are unusable now, the old stay."""
        with contextlib.suppress(FencingError):
            found = self.find_again()
            # A kubeconfig whose current context has changed must not move the agent to another cluster.
            if (found.host, found.port) == (self.host, self.port):
                self.tls = found.tls

    def token(self) -> str:
        """The kubelet replaces a pod's token as it ages."""
        if isinstance(self._source, Path):
            with contextlib.suppress(OSError, ValueError):
                self._token = self._source.read_text()
        return self._token.strip()

    def claims(self) -> Claims:
        try:
            payload = base64.urlsafe_b64decode(self.token().split(".")[1] + "==")
            return msgspec.json.decode(payload, type=_Payload).claims
        except (IndexError, ValueError, RecursionError):
            return Claims()


def find(kubeconfig: str | None, context: str | None) -> Login:
    login = _find(kubeconfig, context)
    login.find_again = lambda: _find(kubeconfig, context)
    return login


def _find(kubeconfig: str | None, context: str | None) -> Login:
    named = [kubeconfig] if kubeconfig else [path for path in os.environ.get("KUBECONFIG", "").split(":") if path]
    if not named and (host := os.environ.get("KUBERNETES_SERVICE_HOST")):
        port = os.environ.get("KUBERNETES_SERVICE_PORT", "443")
        try:
            tls = ssl.create_default_context(cafile=SERVICE_ACCOUNT / "ca.crt")
            dialing.verify_as_kubectl_does(tls)
            return Login(f"https://{f'[{host}]' if ':' in host else host}:{port}", tls, SERVICE_ACCOUNT / "token")
        except OSError as error:
            raise FencingError(f"the pod's service account is not in {SERVICE_ACCOUNT}: {error.strerror}") from None
    paths = [Path(path) for path in named] or [Path.home() / ".kube/config"]
    paths = [path for path in paths if path.exists()] or paths[:1]
    try:
        return _from_kubeconfigs(paths, context)
    except FencingError as error:
        raise FencingError(f"kubeconfig {paths[0]}: {error}") from None
    except ssl.SSLError:
        raise FencingError(f"kubeconfig {paths[0]}: a certificate or key in it cannot be used") from None
    except OSError as error:
        raise FencingError(f"kubeconfig {paths[0]}: a file that it names cannot be read: {error.strerror}") from None
    except (AttributeError, TypeError, ValueError):
        raise FencingError(f"kubeconfig {paths[0]}: it is not laid out as a kubeconfig") from None


def _from_kubeconfigs(paths: list[Path], context: str | None) -> Login:
    files: list[tuple[Any, Path]] = [
        (next(iter(userfiles.yaml_documents(userfiles.read_text(str(path), megabytes=10))), None) or {}, path.parent)
        for path in paths
    ]

    def entry(kind: str, name: str | None) -> tuple[dict[str, Any], Path]:
        for config, directory in files:
            for item in config.get(f"{kind}s") or ():
                if item.get("name") == name:
                    return item.get(kind) or {}, directory
        raise FencingError(f"it has no {kind} named {name!r}" if name else f"it names no {kind} to use")

    current = next((config["current-context"] for config, _ in files if config.get("current-context")), None)
    chosen, _ = entry("context", context or current)
    cluster, cluster_home = entry("cluster", chosen.get("cluster"))
    user, user_home = entry("user", chosen["user"]) if chosen.get("user") else ({}, cluster_home)
    if user.get("exec") or user.get("auth-provider"):
        raise FencingError("the agent runs no login plug-in. Give it a token or a client certificate")

    with _pem(cluster, "certificate-authority", cluster_home) as authority:
        tls = ssl.create_default_context(cafile=authority)
    dialing.verify_as_kubectl_does(tls)
    if cluster.get("insecure-skip-tls-verify") == "true":
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    with _pem(user, "client-certificate", user_home) as certificate, _pem(user, "client-key", user_home) as key:
        if certificate:
            tls.load_cert_chain(certificate, key, password="")
    token = user_home / user["tokenFile"] if user.get("tokenFile") else user.get("token") or ""
    return Login(cluster.get("server") or "", tls, token, cluster.get("tls-server-name") or "")


@contextlib.contextmanager
def _pem(section: dict[str, Any], field: str, home: Path) -> Iterator[Path | None]:
    """OpenSSL reads keys only from files, so inline data gets one that never touches a disk."""
    if data := section.get(f"{field}-data"):
        with open(os.memfd_create(field), "wb", buffering=0) as file:
            file.write(base64.b64decode(data))
            yield Path(f"/proc/self/fd/{file.fileno()}")
    else:
        yield home / section[field] if section.get(field) else None
