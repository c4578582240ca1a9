"""What the cloud drivers share.

A cloud address may be a Node's providerID, which that node can write. So an address only ever selects an instance:
each part is matched against the cloud's own naming rules, and only an option can name an endpoint.
"""

import ipaddress
import re
from collections.abc import Mapping

from fencing_drivers import _config
from fencing_drivers.contract import ConfigError, DriverError, LoginRefused

POLL = 0.3  # cloud APIs are rate-limited


def endpoint(options: Mapping[str, str], name: str = "endpoint") -> str | None:
    if (url := options.get(name)) is None:
        return None
    try:
        where = _config.place(url, 443, with_path=True)
        if not re.fullmatch(r"https?://[^?#\s]+", url):
            raise ConfigError("")
    except ConfigError:
        raise ConfigError(f"the option {name} must be a URL, as in https://HOST[:PORT]") from None
    if url.startswith("http:") and not _is_loopback(where.host):
        raise ConfigError(f"the option {name} must use https, unless it is a loopback address")
    return url.rstrip("/")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def login(secret: Mapping[str, str], *keys: str) -> list[str] | None:
    """The values of `keys`, or None for an empty secret. One that lacks a key raises: it is a mistake."""
    return [_config.need(secret, key).strip() for key in keys] if secret else None


def error(cloud: str, status: int, code: str, said: str, retry_after: float, throttled: bool = False) -> DriverError:
    message = f"{cloud} answered HTTP {status} {code}: {said}"
    if throttled or status == 429:
        return DriverError(f"{cloud} is throttling requests ({code or status})", retry_after=retry_after or 1.0)
    return LoginRefused(message) if status in (401, 403) else DriverError(message, retry_after=retry_after)


def wrapped_driver_error(raised: BaseException | None) -> DriverError | None:
    """A library wraps the errors of our HTTP session in its own. This finds ours again, if there is one."""
    for _ in range(10):
        if raised is None or isinstance(raised, DriverError):
            return raised
        raised = raised.__cause__ or raised.__context__
    return None
