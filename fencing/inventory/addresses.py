"""BMC addresses as Metal3 and OpenShift write them. People copy those into other files, so every reader takes them."""

import re
from urllib.parse import parse_qsl

from fencing.inventory import values
from fencing.inventory.model import Findings, Unclear

_REDFISH = re.compile(r"(redfish(-\w+)?|(idrac|ilo5)-(redfish|virtualmedia))(\+https?)?")
_WEB_SCHEMES = {"https": "redfish", "http": "redfish+http"}
_QUERY_OPTIONS = {"privilegelevel": "privilege", "cipher_suite": "cipher"}


def driver_for(scheme: str) -> str | None:
    """Our scheme for one of Metal3's, or None if it is neither IPMI nor Redfish."""
    if scheme in ("ipmi", "libvirt"):
        return "ipmi"
    if _REDFISH.fullmatch(scheme):
        return "redfish+http" if scheme.endswith("+http") else "redfish"
    return None


def web_driver_for(scheme: str) -> str | None:
    """Our scheme for `https` or `http`, for a caller who knows that the address is Redfish's."""
    return _WEB_SCHEMES.get(scheme)


def split_scheme(written: str) -> tuple[str, str]:
    """The scheme in lower case, empty if there is none, and the rest. Metal3 also takes `ipmi:HOST`."""
    scheme, separator, rest = written.partition("://")
    if separator:
        return scheme.lower(), rest
    scheme, separator, rest = written.partition(":")
    if separator and driver_for(scheme.lower()) and not rest.isdigit():
        return scheme.lower(), rest
    return "", written


def of_bmc(where: str, scheme: str, rest: str, findings: Findings, port: str = "") -> tuple[str, dict[str, str]]:
    """A FenceDevice's address and options. What Metal3 ignores in an address is left out, with a warning."""
    driver = driver_for(scheme)
    if driver is None:
        raise Unclear(f"no driver speaks the protocol of {scheme[:40]}://. Give it a redfish:// or ipmi:// address")
    location, _, query = rest.partition("#")[0].partition("?")
    host, _, path = location.partition("/")
    path = "".join(f"/{segment}" for segment in path.split("/") if segment)
    ignored = ["fragment"] if "#" in rest else []
    options: dict[str, str] = {}
    for name, value in parse_qsl(query, keep_blank_values=True):
        if driver != "ipmi" or name not in _QUERY_OPTIONS:
            ignored.append("query")
        elif options.setdefault(_QUERY_OPTIONS[name], value.lower()) != value.lower():
            raise Unclear(f"the address gives {name} twice, with different values")
    if driver == "ipmi" and path:
        ignored, path = [*ignored, "path"], ""
    for part in ignored:
        only = f", but for IPMI's {' and '.join(_QUERY_OPTIONS)}" if part == "query" else ""
        findings.warn(where, f"not imported, since Metal3 ignores it too: the address's {part}{only}")
    host = host.removesuffix(":") if host.count(":") == 1 or host.startswith("[") else host
    return f"{driver}://{values.authority(host, port)}{path}", options


def certificate_options(address: str, insecure: bool) -> dict[str, str]:
    """Only Redfish over TLS has a certificate to check."""
    return {"insecure": "true"} if insecure and address.startswith("redfish://") else {}
