"""`gce://PROJECT/ZONE/NAME`: a Compute Engine instance.

google-auth logs in. The three calls are plain REST, because importing google-cloud-compute alone takes 150 MiB.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

import google.auth
from google.auth.exceptions import DefaultCredentialsError, GoogleAuthError, RefreshError
from google.auth.transport.requests import Request
from google.oauth2.service_account import Credentials

from fencing_drivers import _cloud, _cloud_session, _config, _http
from fencing_drivers._json import dig, parse
from fencing_drivers.contract import Attempt, ConfigError, Driver, DriverError, LoginRefused, Power, Unreachable

_NAME = r"[a-z](?:[a-z0-9-]{0,61}[a-z0-9])?"
_ADDRESS = re.compile(rf"gce://((?:{_NAME}(?:\.{_NAME}){{1,4}}:)?{_NAME}|[0-9]{{1,20}})/({_NAME})/({_NAME})")
_SCOPES = ["https://www.googleapis.com/auth/compute"]
# SUSPENDED is not here: its processes carry on when it resumes.
_STATES = {"RUNNING": Power.ON, "TERMINATED": Power.OFF, "STOPPED": Power.OFF}


class Gce(Driver):
    OPTIONS = ("endpoint", "discardLocalSsd")
    POLL = _cloud.POLL

    def __init__(self, address: str, options: Mapping[str, str], secret: Mapping[str, str]) -> None:
        if not (match := _ADDRESS.fullmatch(address)):
            raise ConfigError("the address must be gce://PROJECT/ZONE/NAME, as in gce://shop/europe-west1-b/worker-1")
        project, zone, self._name = match.groups()
        endpoint = (_cloud.endpoint(options) or "https://compute.googleapis.com").removesuffix("/compute/v1")
        self._url = f"{endpoint}/compute/v1/projects/{project}/zones/{zone}/instances/{self._name}"
        self._discard = _config.choice(options, "discardLocalSsd", "false", "true")
        self._instance: dict[str, Any] = {}
        key = _cloud.login(secret, "credentials.json")
        self._credentials: Any = _service_account(key[0]) if key else None
        self._session = _cloud_session.Session()
        self._for_tokens = Request(self._session)

    def power(self, attempt: Attempt) -> Power:
        instance = self._call(attempt, "GET", "")
        if instance.get("name") != self._name:
            raise DriverError(f"Compute Engine's answer is not about the instance {self._name}")
        self._instance = instance
        attempt.saw(state := str(instance.get("status")))
        return _STATES.get(state, Power.UNKNOWN)

    def cut(self, attempt: Attempt) -> None:
        # An instance with a Local SSD does not stop unless it is told what becomes of the data.
        has_local_ssd = any(dig(disk, "type") == "SCRATCH" for disk in self._instance.get("disks") or ())
        ssd = f"&discardLocalSsd={self._discard}" if has_local_ssd else ""
        self._operate(attempt, f"/stop?noGracefulShutdown=true{ssd}")

    def restore(self, attempt: Attempt) -> None:
        self._operate(attempt, "/start")

    def check_capability(self, attempt: Attempt) -> str:
        for item in dig(self._instance, "metadata", "items") or ():
            _, managed, group = str(dig(item, "value")).partition("/instanceGroupManagers/")
            if dig(item, "key") == "created-by" and managed:
                return f"the managed instance group {group} recreates a stopped instance, so this node may be replaced"
        return ""

    def close(self, attempt: Attempt) -> None:
        self._session.close()

    def _operate(self, attempt: Attempt, action: str) -> None:
        if failed := dig(self._call(attempt, "POST", action), "error", "errors", 0):
            raise DriverError(f"Compute Engine's operation failed: {dig(failed, 'message') or dig(failed, 'code')}")

    def _call(self, attempt: Attempt, method: str, suffix: str) -> dict[str, Any]:
        self._session.attempt = attempt
        token = self._token()
        reply = self._session.request(method, self._url + suffix, headers={"Authorization": f"Bearer {token}"})
        body = parse(reply.content)
        if reply.status_code == 200 and body is not None:
            return body
        if reply.status_code == 401:
            self._credentials.token = None
        reason = str(dig(body, "error", "errors", 0, "reason") or "")
        said = str(dig(body, "error", "message") or "the answer is not as the API describes it")
        wait = _http.retry_after(reply.headers.get("retry-after"))
        # Compute Engine throttles with 403, like a missing right.
        raise _cloud.error("Compute Engine", reply.status_code, reason, said, wait, "LimitExceeded" in reason)

    def _token(self) -> str:
        try:
            self._credentials = self._credentials or google.auth.default(scopes=_SCOPES)[0]
            if not self._credentials.valid:
                self._credentials.refresh(self._for_tokens)
        except DefaultCredentialsError:
            raise ConfigError("no Google credentials were found, in the secret or in the environment") from None
        except GoogleAuthError as error:
            refused = isinstance(error, RefreshError) and not error.retryable
            kind = LoginRefused if refused else Unreachable
            raise _cloud.wrapped_driver_error(error) or kind(f"Google gave no token: {error.args[0]}") from None
        return str(self._credentials.token)


def _service_account(text: str) -> Any:
    """Only a service account's key is accepted, because other credential files can name a program to run."""
    try:
        info = json.loads(text)
        if info["type"] == "service_account":
            return Credentials.from_service_account_info(info, scopes=_SCOPES)  # type: ignore[no-untyped-call]
    except Exception:
        pass
    raise ConfigError("the secret's credentials.json is not the key file of a service account")
