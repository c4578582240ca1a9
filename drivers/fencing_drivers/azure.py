"""`azure:///subscriptions/...`: a virtual machine, alone or in a scale set, through Azure's SDK."""

import logging
import re
from collections.abc import Mapping
from typing import Any

from azure.core.exceptions import AzureError, ClientAuthenticationError, HttpResponseError
from azure.core.pipeline.transport import RequestsTransport
from azure.identity import ClientSecretCredential, DefaultAzureCredential
from azure.mgmt.compute import ComputeManagementClient

from fencing_drivers import _cloud, _cloud_session, _http
from fencing_drivers._described import Described
from fencing_drivers._errors import MayResume
from fencing_drivers.contract import Attempt, ConfigError, DriverError, LoginRefused, Power

_NAME = r"[a-z0-9_(][a-z0-9_.()-]{0,89}"
_ADDRESS = re.compile(
    rf"azure:///subscriptions/([0-9a-f]{{8}}(?:-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}})/resourceGroups/({_NAME})"
    rf"/providers/Microsoft\.Compute(?:/virtualMachineScaleSets/({_NAME}))?/virtualMachines/({_NAME})",
    re.IGNORECASE | re.ASCII,
)
_PUBLIC = "https://management.azure.com"
_STATES = {"running": Power.ON, "stopped": Power.OFF, "deallocated": Power.OFF}

# The SDK warns of each failed login, and Python would print that.
logging.getLogger("azure").addHandler(logging.NullHandler())


class Azure(Described):
    OPTIONS = ("endpoint", "authority")
    POLL = _cloud.POLL

    def __init__(self, address: str, options: Mapping[str, str], secret: Mapping[str, str]) -> None:
        if not (match := _ADDRESS.fullmatch(address)):
            raise ConfigError(
                "the address must be azure:///subscriptions/ID/resourceGroups/GROUP/providers/Microsoft.Compute"
                "[/virtualMachineScaleSets/SET]/virtualMachines/NAME"
            )
        self._subscription, *names = match.groups()
        self._names = [name for name in names if name]
        self._endpoint = _cloud.endpoint(options) or _PUBLIC
        self._authority = _cloud.endpoint(options, "authority")
        self._login = _cloud.login(secret, "tenant", "username", "password")
        if self._login and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.-]*", self._login[0]):
            raise ConfigError("the secret's tenant must be the tenant's ID or its domain name")
        self._session = _cloud_session.Session()
        self._machines: Any = None

    def describe(self, attempt: Attempt) -> tuple[Power, str | None]:
        machine = self._call(attempt, "get", expand="instanceView")
        codes = [str(status.code).lower() for status in getattr(machine.instance_view, "statuses", None) or ()]
        states = [code.removeprefix("powerstate/") for code in codes if code.startswith("powerstate/")]
        state = states[0] if len(states) == 1 else "no power state"
        if "hibernationstate/hibernated" in codes:
            raise MayResume("the machine is hibernated, so its processes would run again at the next start")
        attempt.saw(state)
        return _STATES.get(state, Power.UNKNOWN), machine.vm_id

    def cut(self, attempt: Attempt) -> None:
        self._call(attempt, "begin_power_off", skip_shutdown=True, polling=False)

    def restore(self, attempt: Attempt) -> None:
        self._call(attempt, "begin_start", polling=False)

    def close(self, attempt: Attempt) -> None:
        self._session.close()

    def _call(self, attempt: Attempt, operation: str, **parameters: object) -> Any:
        self._session.attempt = attempt
        self._machines = self._machines or self._connect()
        try:
            secure = self._endpoint.startswith("https:")
            return getattr(self._machines, operation)(*self._names, enforce_https=secure, **parameters)
        except AzureError as error:
            raise _cloud.wrapped_driver_error(error) or _explain(error) from None

    def _connect(self) -> Any:
        shared: dict[str, Any] = {
            "transport": RequestsTransport(session=self._session, session_owner=False),
            "retry_total": 0,
            "permit_redirects": False,
        }
        # An authority of another cloud is unknown to the public one, which would be asked about it.
        cloud = {"authority": self._authority, "disable_instance_discovery": True} if self._authority else {}
        settings: dict[str, Any] = {**shared, **cloud}
        credential: Any = (
            ClientSecretCredential(*self._login, **settings) if self._login else DefaultAzureCredential(**settings)
        )
        scopes = [f"{self._endpoint}/.default"]
        client = ComputeManagementClient(
            credential, self._subscription, base_url=self._endpoint, credential_scopes=scopes, **shared
        )
        return client.virtual_machine_scale_set_vms if len(self._names) == 3 else client.virtual_machines


def _explain(error: AzureError) -> DriverError:
    if isinstance(error, HttpResponseError) and error.error and error.status_code:
        wait = _http.retry_after(getattr(error.response, "headers", {}).get("Retry-After"))
        return _cloud.error("Azure", error.status_code, error.error.code or "", error.error.message or "", wait)
    if isinstance(error, ClientAuthenticationError):
        return LoginRefused(f"Azure refused the login: {error.message}")
    return DriverError(f"the request to Azure failed: {error.message}")
