"""Finds the table in a CSV file as a spreadsheet saves it: its delimiter, its header and its rows."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from fencing.errors import FencingError
from fencing.inventory.model import Findings, Unclear, UnknownFormat

MAX_ROWS = 50_000
_HEADER_WITHIN = 100
_OUT_OF_BAND = "oobip oobipaddress oobaddress ipmiip ipmiaddress idracip iloip"
# For each field: the headers that clearly mean it, and then those that do only if there is no clearer one.
_HEADERS = {
    "node": ("node nodename kubernetesnode", "name hostname host server machine"),
    "address": ("address bmc bmcaddress bmcurl bmcip bmchost url", _OUT_OF_BAND, "ip ipaddress"),
    "driver": ("driver protocol scheme bmctype", "type"),
    "port": ("port bmcport", ""),
    "username": ("username user login bmcusername bmcuser", "ipmiusername ipmiuser"),
    "password": ("password pass passwd bmcpassword", "ipmipassword ipmipass"),
    "secret": ("secret secretname", ""),
    "level": ("level", ""),
    "timeout": ("timeout", ""),
    "checkidentity": ("checkidentity", ""),
    "options": ("options", ""),
    **{option: (option, "") for option in ("insecure", "fingerprint", "cipher", "preset", "target", "plug")},
}
_MEANINGS = {
    header: (field, rank)
    for field, ranks in _HEADERS.items()
    for rank, headers in enumerate(ranks)
    for header in headers.split()
}
_BLANKS = " \t\r\n\u00a0\u202f\u200b\ufeff"


class Row(NamedTuple):
    where: str
    cells: dict[str, str]  # by field, for every column that is read
    headers: dict[str, str]  # by field, in lower case and without spaces


def rows(path: str, text: str, findings: Findings) -> Iterator[Row]:
    delimiter, header_row, header = _find_header(text)
    columns = _columns(f"{path}: row {header_row}", header, findings)
    headers = {field: _plain(header[index]) for field, index in columns.items()}
    width = max(index for index, cell in enumerate(header) if _trim(cell)) + 1
    unnamed = [index for index in range(width) if not _trim(header[index])]
    spaced = any(cell.startswith(" ") for cell in header[1:])
    number, filled = 0, itertools.count(1)
    try:
        for number, cells in enumerate(_records(text, delimiter, spaced, strict_after=header_row), 1):
            if number == header_row or not any(map(_trim, cells)):
                continue
            if next(filled) > MAX_ROWS:
                raise FencingError(f"has more than {MAX_ROWS} rows, which is the limit")
            where = f"{path}: row {number}"
            with findings.at(where):
                if reason := _no_device(cells, header, above=number < header_row):
                    findings.warn(where, f"not imported: {reason}")
                    continue
                if any(map(_trim, cells[width:])):
                    raise Unclear(f"has more cells than the header. Quote a value that holds {delimiter!r}")
                cells += [""] * (width - len(cells))
                if any(_trim(cells[index]) for index in unnamed):
                    findings.warn(path, "a column with no header is not imported")
                yield Row(where, _cells(cells, columns), headers)
    except csv.Error as error:
        cause = "a cell is too long" if "limit" in str(error) else "a quote is not closed where its cell ends"
        findings.error(f"{path}: row {number + 1}", cause)


def _records(text: str, delimiter: str, spaced: bool, strict_after: int) -> Iterator[list[str]]:
    """A title may hold any quotes, but in a row a stray one would change a password."""
    lines = io.StringIO(text, newline="")
    yield from itertools.islice(csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced), strict_after)
    yield from csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced, strict=True)


def _find_header(text: str) -> tuple[str, int, list[str]]:
    for delimiter in ",;\t|":
        try:
            for number, cells in enumerate(_records(text[:1_000_000], delimiter, False, _HEADER_WITHIN), 1):
                if {"node", "address"} <= {_MEANINGS.get(_plain(cell), ("",))[0] for cell in cells}:
                    return delimiter, number, cells
                if number >= _HEADER_WITHIN:
                    break
        except csv.Error:
            continue
    raise UnknownFormat


def _columns(where: str, header: list[str], findings: Findings) -> dict[str, int]:
    meanings = {index: _MEANINGS[_plain(cell)] for index, cell in enumerate(header) if _plain(cell) in _MEANINGS}
    if "oobip" in map(_plain, header):
        # In NetBox's export, Type is the machine's model.
        meanings = {index: meaning for index, meaning in meanings.items() if _plain(header[index]) != "type"}
    columns: dict[str, int] = {}
    for index, (field, rank) in sorted(meanings.items(), key=lambda item: item[1][1]):
        first = columns.setdefault(field, index)
        if first != index and meanings[first][1] == rank:
            both = f"{_trim(header[first])!r} and {_trim(header[index])!r}"
            findings.error(where, f"the columns {both} could both be the {field}. Rename one")
        elif first == index and rank:
            findings.warn(where, f"the column {_trim(header[index])!r} is read as the {field}")
    if unread := [
        repr(_trim(cell)[:40]) for at, cell in enumerate(header) if _trim(cell) and at not in columns.values()
    ]:
        findings.warn(where, f"columns that are not imported: {', '.join(unread)}")
    return columns


def _no_device(cells: list[str], header: list[str], above: bool) -> str | None:
    if re.match(r"#(?!N/A|[A-Z/0]+[!?])", _trim(cells[0])):
        if not above and any(map(_trim, cells[1:])) and _MEANINGS.get(_plain(header[0])) == ("password", 0):
            raise Unclear("starts with #, which may be a comment or a password. Put another column first")
        return "it is a comment"
    if above and any(re.match(r"(ipmi|redfish|ssh|fence-agent)[+a-z]*://", _trim(cell)) for cell in cells):
        raise Unclear("has a device above the header. Move the header to the top")
    if above:
        return "it is above the header"
    return "it repeats the header" if all(_plain(a) == _plain(b) for a, b in zip(cells, header, strict=False)) else None


def _cells(cells: list[str], columns: dict[str, int]) -> dict[str, str]:
    padded = {index for index, cell in enumerate(cells) if _trim(cell) and cell != _trim(cell)}
    if padded == {columns.get("password")}:
        raise Unclear(
            "the password starts or ends with a space, which may or may not be part of it. "
            "Remove it, or name a Secret of your own in a column secret"
        )
    found = {field: _trim(cells[index]) for field, index in columns.items()}
    for field, value in found.items():
        if re.search("[\udc80-\udcff]", value):
            raise Unclear(f"the {field} is not UTF-8 text. Save the file as CSV UTF-8")
        if re.fullmatch(r"#(N/A|NAME\?|REF!|VALUE!|DIV/0!)|[0-9]([.,][0-9]+)?E\+[0-9]{2,3}", value):
            raise Unclear(f"a spreadsheet has turned the {field} into a number or an error. Enter it again, as text")
        if literal := re.fullmatch(r'="([^"]*)"', value):  # how an export keeps leading zeros
            found[field] = literal[1]
    return found


def _trim(cell: str) -> str:
    return cell.strip(_BLANKS)


def _plain(header: str) -> str:
    return re.sub(r"[\W_]", "", header.lower())
