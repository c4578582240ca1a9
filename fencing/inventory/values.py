"""Parses booleans, numbers and hosts, which several formats write in the same loose ways."""

import ipaddress
import re

from fencing.inventory.model import Unclear

_TRUE, _FALSE = ("1", "true", "yes", "y", "on"), ("0", "false", "no", "n", "off")


def boolean(text: str, what: str) -> bool:
    if text.lower() not in _TRUE + _FALSE:
        raise Unclear(f"{what} must be true or false")
    return text.lower() in _TRUE


def whole_number(text: str, what: str, most: int) -> int:
    match = re.fullmatch(r"([0-9]{1,9})(?:[.,]0{1,2})?", text)
    if not match or not 1 <= int(match[1]) <= most:
        raise Unclear(f"{what} must be a whole number from 1 to {most}")
    return int(match[1])


def authority(host: str, port: str = "") -> str:
    """`HOST[:PORT]` for an address. The host may be a bare IPv6 address, or have its port already."""
    if "@" in host:
        raise Unclear("the address holds a login. Give the username and the password apart from it")
    if host.count(":") > 1 and not host.startswith("["):
        try:
            ipaddress.IPv6Address(host)
        except ValueError:
            raise Unclear("the device's host is neither a name nor an IP address") from None
        host = f"[{host}]"
    if not port:
        return host
    number = whole_number(port, "the port", 65535)
    own = re.search(r":([0-9]{1,5})$", host)
    if own and int(own[1]) != number:
        raise Unclear("the address has one port, and another is given beside it. Keep one")
    return host if own else f"{host}:{number}"
