"""A CSV inventory: one device in each row."""

import shlex
from collections.abc import Iterator

from fencing.inventory import sheet, values
from fencing.inventory.model import Device, Findings, Unclear

DEFAULT_SECRET = "bmc-login"
_OPTION_COLUMNS = ("insecure", "fingerprint", "cipher", "preset", "target", "plug")
_WEB_SCHEMES = {"https": "redfish", "http": "redfish+http"}


def devices(path: str, text: str, driver: str, findings: Findings) -> Iterator[Device]:
    """`driver` serves the rows whose address has no scheme."""
    for row in sheet.rows(path, text, findings):
        with findings.at(row.where):
            yield _device(row, driver, findings)


def _device(row: sheet.Row, driver: str, findings: Findings) -> Device:
    cells = {field: value for field, value in row.cells.items() if value}
    for field in ("node", "address"):
        if field not in cells:
            raise Unclear(f"has no {field}. Fill it in, or start the row with # to leave it out")
    address = _address(cells["address"], cells.get("driver", "").lower(), driver, cells.get("port", ""))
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
        options=_options(cells),
        secret=secret,
        secret_name=secret_name,
        level=values.whole_number(cells["level"], "the level", 100) if "level" in cells else None,
        timeout=f"{values.whole_number(timeout, 'a timeout in seconds', 3600)}s" if timeout[-1:].isdigit() else timeout,
        check_identity=values.boolean(cells.get("checkidentity", "true"), "checkIdentity"),
    )


def _address(written: str, own_driver: str, default_driver: str, port: str) -> str:
    if written == "{providerID}":
        return written
    scheme, _, rest = written.partition("://") if "://" in written else ("", "", written)
    scheme, driver = scheme.lower(), own_driver or default_driver
    if scheme in _WEB_SCHEMES and ("/redfish/" in f"{rest}/" or driver.startswith("redfish")):
        scheme = _WEB_SCHEMES[scheme]
    if scheme in _WEB_SCHEMES or not (scheme or driver):
        raise Unclear(
            "the address does not say how to reach the device. "
            "Write it as ipmi://HOST or redfish://HOST, add a column driver, or pass --driver"
        )
    if scheme and own_driver and scheme.partition("+")[0] != own_driver.partition("+")[0]:
        raise Unclear("the address's scheme and the driver differ. Keep one")
    host, slash, path = rest.partition("/")
    if "@" in host:
        raise Unclear("the address holds a login. Put it in the columns username and password")
    return f"{scheme or driver}://{values.authority(host, port)}{slash}{path}"


def _options(cells: dict[str, str]) -> dict[str, str]:
    words = shlex.shlex(cells.get("options", ""), posix=True)
    words.whitespace, words.whitespace_split, words.commenters = " \t\r\n;", True, ""
    try:
        pairs = [word.partition("=") for word in words]
    except ValueError:
        raise Unclear("a quote in the options is not closed") from None
    pairs += [(name, "=", cells[name]) for name in _OPTION_COLUMNS if name in cells]
    options = {name: value for name, _, value in pairs}
    if len(options) != len(pairs) or not all(name and equals for name, equals, _ in pairs):
        raise Unclear("the options must be NAME=VALUE, each name once, with a space or a semicolon between them")
    if "insecure" in options and values.boolean(options.pop("insecure"), "insecure"):
        options["insecure"] = "true"
    return options
