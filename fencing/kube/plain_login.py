"""The commonest ways into a cluster, read without the `kubernetes` library, which is slow to import.

Those are a pod's service account, and a kubeconfig with a token or a client certificate and no proxy. At anything else,
and at any doubt, this module gives up. `library_login.py` then does the work, and words the error if there is one.
"""

import base64
import os
import tempfile
import urllib.request
import weakref
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import urllib3
import yaml

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_FILES = ("certificate-authority", "client-certificate", "client-key")
_KNOWN_FIELDS = {
    *_FILES,
    *(f"{name}-data" for name in _FILES),
    *("server", "insecure-skip-tls-verify", "tls-server-name", "token", "tokenFile"),
    *("disable-compression", "extensions"),  # These change nothing for us.
}
_DOUBTS = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError, yaml.YAMLError)


class _Entry(NamedTuple):
    """A cluster or a user."""

    fields: dict[str, Any]
    directory: Path = Path()  # of the file that defines it, where its relative paths start


class PlainLogin:
    """Raises one of `_DOUBTS` unless it understands all of the cluster and the user."""

    def __init__(self, cluster: _Entry, user: _Entry) -> None:
        self.server: str = cluster.fields["server"].rstrip("/")
        self.verifies = not cluster.fields.get("insecure-skip-tls-verify")
        self.tls_name: str = cluster.fields.get("tls-server-name") or ""
        if not self.server.startswith("https://") or {*cluster.fields, *user.fields} - _KNOWN_FIELDS:
            raise ValueError("it needs the library")
        if _may_need_a_proxy(self.server):
            raise ValueError("the environment names a proxy")
        self._files = {
            "ca_certs": self._file(cluster, "certificate-authority"),
            "cert_file": self._file(user, "client-certificate"),
            "key_file": self._file(user, "client-key"),
        }
        self._token: str = user.fields.get("token") or ""
        self._token_file = None if "token" in user.fields else self._file(user, "tokenFile")
        self.headers()

    def pools(self, **options: Any) -> urllib3.PoolManager:
        verify = "CERT_REQUIRED" if self.verifies else "CERT_NONE"
        options |= self._files
        return urllib3.PoolManager(cert_reqs=verify, **options)

    def headers(self) -> dict[str, str]:
        """A token's file is read each time, since a pod's token is replaced before it expires."""
        token = (Path(self._token_file).read_text() if self._token_file else self._token).strip()
        return {"authorization": f"Bearer {token}"} if token else {}

    def _file(self, entry: _Entry, name: str) -> str | None:
        if f"{name}-data" in entry.fields:
            if not (data := entry.fields[f"{name}-data"]):
                return None
            # The ssl module takes a key only from a file. It is deleted with this object, or at exit.
            file = tempfile.NamedTemporaryFile(buffering=0)  # noqa: SIM115
            weakref.finalize(self, file.close)
            file.write(base64.standard_b64decode(data))
            return file.name
        if name not in entry.fields:
            return None
        path: str = os.path.normpath(entry.directory / entry.fields[name])
        if not os.path.isfile(path):
            raise FileNotFoundError(path)
        return path


def from_service_account() -> PlainLogin | None:
    try:
        host, port = os.environ["KUBERNETES_SERVICE_HOST"], int(os.environ["KUBERNETES_SERVICE_PORT"])
        server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
        cluster = _Entry({"server": server, "certificate-authority": "ca.crt"}, SERVICE_ACCOUNT)
        return PlainLogin(cluster, _Entry({"tokenFile": "token"}, SERVICE_ACCOUNT))
    except _DOUBTS:
        return None


def from_kubeconfig(paths: str, context: str | None) -> tuple[PlainLogin | None, str | None]:
    """Also gives the context. Of several files, kubectl takes the first that names one, and the library the last."""
    try:
        files = _read(paths)
        context = context or next(filter(None, (config.get("current-context") for config, _ in files)), None)
        chosen = _named(files, "context", context).fields
        return PlainLogin(_named(files, "cluster", chosen["cluster"]), _named(files, "user", chosen["user"])), context
    except _DOUBTS:
        return None, context


def _read(paths: str) -> list[tuple[dict[str, Any], Path]]:
    files = []
    for path in (Path(os.path.abspath(os.path.expanduser(each))) for each in paths.split(os.pathsep) if each):
        if path.is_file():
            # Not CSafeLoader, which crashes the process on a file that is nested deeply enough.
            files.append((yaml.safe_load(path.read_bytes()) or {}, path.parent))
        elif path.exists():
            raise ValueError("a pipe can be read only once")
    return files


def _named(files: list[tuple[dict[str, Any], Path]], kind: str, name: str | None) -> _Entry:
    for config, directory in files:
        for entry in config.get(f"{kind}s") or ():
            if entry["name"] == name:
                return _Entry(entry[kind], directory)
    raise LookupError(name)


def _may_need_a_proxy(server: str) -> bool:
    proxies = urllib.request.getproxies()
    return bool(proxies.keys() & {"https", "all"}) and not urllib.request.proxy_bypass(urlsplit(server).netloc)
