"""Reads a CSV inventory, such as NetBox's export: one device in each row."""

import ipaddress
import shlex
from collections.abc import Iterator

from fencing.inventory import addresses, sheet, values
from fencing.inventory.model import Device, Findings, Unclear

DEFAULT_SECRET = "bmc-login"
_OPTION_COLUMNS = ("insecure", "fingerprint", "cipher", "preset", "target", "plug")


def devices(path: str, text: str, driver: str, findings: Findings) -> Iterator[Device]:
    """`driver` serves the rows whose address has no scheme."""
    for row in sheet.rows(path, text, findings):
        if row.headers["address"] == "oobip" and not row.cells["address"]:
            # NetBox exports switches and patch panels too.
            findings.warn(row.where, "not imported: it has no OOB IP")
            continue
        with findings.at(row.where):
            yield _device(row, driver, findings)


def _device(row: sheet.Row, driver: str, findings: Findings) -> Device:
    cells = {field: value for field, value in row.cells.items() if value}
    for field in ("node", "address"):
        if field not in cells:
            raise Unclear(f"has no {field}. Fill it in, or start the row with # to leave it out")
    if row.headers["address"] in ("ip", "ipaddress") and _has_prefix_length(cells["address"]):
        raise Unclear(
            "the address has a prefix length, like a machine's own address in NetBox. "
            "Export it again, and add the column OOB IP. If this is the BMC's address, name its column address"
        )
    address, address_options = _address(row.where, cells, driver, findings)
    secret: dict[str, str] = {key: cells[key] for key in ("username", "password") if key in cells}
    secret_name = cells.get("secret", "")
    if secret and secret_name:
        raise Unclear("has both a login and the name of a Secret. Keep one")
    if not row.cells.keys() & {"username", "password", "secret"} and address.startswith(("ipmi", "redfish", "ssh")):
        secret_name = DEFAULT_SECRET
        findings.warn(row.where, f"there is no column for the login, so the device uses the Secret {DEFAULT_SECRET}")
    timeout = cells.get("timeout", "").replace(" ", "").lower()
    return Device(
        where=row.where,
        node=cells["node"],
        address=address,
        options=_options(cells, address_options),
        secret=secret,
        secret_name=secret_name,
        level=values.whole_number(cells["level"], "the level", 100) if "level" in cells else None,
        timeout=f"{values.whole_number(timeout, 'a timeout in seconds', 3600)}s" if timeout[-1:].isdigit() else timeout,
        check_identity=values.boolean(cells.get("checkidentity", "true"), "checkIdentity"),
    )


def _address(where: str, cells: dict[str, str], default_driver: str, findings: Findings) -> tuple[str, dict[str, str]]:
    """The address, and the options that it holds."""
    written, own_driver, port = cells["address"], cells.get("driver", "").lower(), cells.get("port", "")
    if written == "{providerID}":
        if own_driver or port:
            findings.warn(where, "not imported, since {providerID} is the whole address: the driver and the port")
        return written, {}
    scheme, rest = addresses.split_scheme(written)
    driver = addresses.driver_for(own_driver) or own_driver or default_driver
    if (web := addresses.web_driver_for(scheme)) and ("/redfish/" in f"{rest}/" or driver.startswith("redfish")):
        scheme = web
    if addresses.web_driver_for(scheme) or not (scheme or driver):
        raise Unclear(
            "the address does not say how to reach the device. "
            "Write it as ipmi://HOST or redfish://HOST, add a column driver, or pass --driver"
        )
    scheme = addresses.driver_for(scheme) or scheme or driver
    if own_driver and scheme.partition("+")[0] != driver.partition("+")[0]:
        raise Unclear("the address's scheme and the driver differ. Keep one")
    if _has_prefix_length(rest):
        findings.warn(where, "the network's prefix length is dropped from the address")
        rest = rest.partition("/")[0]
    if addresses.driver_for(scheme):
        return addresses.of_bmc(where, scheme, rest, findings, port)
    host, slash, path = rest.partition("/")
    return f"{scheme}://{values.authority(host, port)}{slash}{path}", {}


def _has_prefix_length(text: str) -> bool:
    """As in 192.0.2.1/24, which is how NetBox writes every address."""
    try:
        ipaddress.ip_interface(text)
    except ValueError:
        return False
    return "/" in text


def _options(cells: dict[str, str], from_address: dict[str, str]) -> dict[str, str]:
    words = shlex.shlex(cells.get("options", ""), posix=True)
    words.whitespace, words.whitespace_split, words.commenters = " \t\r\n;", True, ""
    words.escape = ""  # A backslash is part of the value, as in DOMAIN\name.
    try:
        pairs = [word.partition("=") for word in words]
    except ValueError:
        raise Unclear("a quote in the options is not closed") from None
    pairs += [(name, "=", cells[name]) for name in _OPTION_COLUMNS if name in cells]
    pairs += [(name, "=", value) for name, value in from_address.items()]
    options = {name: value for name, _, value in pairs}
    if len(options) != len(pairs) or not all(name and equals for name, equals, _ in pairs):
        raise Unclear("the options must be NAME=VALUE, each name once, with a space or a semicolon between them")
    if "insecure" in options and values.boolean(options.pop("insecure"), "insecure"):
        options["insecure"] = "true"
    return options
