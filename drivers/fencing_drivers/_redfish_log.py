"""Reading a Redfish LogService from its newest entry backwards.

A BMC has several logs, under its system or its manager, and most are about itself. We read the one that holds the
hardware's events. Its pages may run in either direction, and may be too many, or too large, to read them all.
"""

import email.utils
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from fencing_drivers._event_log import MOST_ENTRIES
from fencing_drivers._json import dig
from fencing_drivers._redfish_service import Service, error_of
from fencing_drivers.contract import Attempt, DriverError, LogEntry

Json = dict[str, Any]

# The IDs that vendors give to that log, the best first. HPE's is IML, OpenBMC's EventLog, and Supermicro's Log1.
_NAMES = ("iml", "sel", "eventlog", "platformlog", "standardlog", "log1", "log", "event")
_MOST_SERVICES, _MOST_PAGES = 4, 50


class RedfishLog:
    def __init__(self, service: Service, attempt: Attempt) -> None:
        self._service, self._attempt = service, attempt
        self._date_header = ""

    def read(self, system_path: str) -> Iterator[LogEntry | str]:
        system, manager = self._get(system_path), None
        with suppress(DriverError):
            manager = self._get(dig(system, "Links", "ManagedBy", 0, "@odata.id"))
        log = self._choose([*self._logs_of(system), *self._logs_of(manager)])
        if log.get("ServiceEnabled") is False:
            yield "the log is switched off"
        now = _instant(log.get("DateTime")) or _instant(dig(manager, "DateTime")) or self._http_time()
        page = self._first_page(link := str(dig(log, "Entries", "@odata.id")))
        room = log.get("MaxNumberOfRecords")
        if log.get("OverWritePolicy") != "WrapsWhenFull" and isinstance(room, int) and 0 < room <= _count(page):
            yield "the log is full, so newer events may be missing"
        for member in self._newest_first(link, page):
            entry = self._get(member["@odata.id"]) if member.keys() == {"@odata.id"} else member
            written = _written(entry)
            yield LogEntry(_words(entry), None if written is None else now - written)

    def _get(self, link: object) -> Json:
        # Unlike `Service.get`, this takes no 400 or 403 for a wrong login: the account may only lack this right.
        reply = self._service.request(self._attempt, "GET", link)
        if reply.status != 200 or reply.body is None:
            raise DriverError(str(error_of(reply, f"GET {link}")))
        self._date_header = reply.headers.get("date", "")
        return reply.body

    def _http_time(self) -> float:
        try:
            return email.utils.parsedate_to_datetime(self._date_header).timestamp()
        except (ValueError, OverflowError):
            return time.time()

    def _logs_of(self, owner: Json | None) -> list[str]:
        link = dig(owner, "LogServices", "@odata.id")
        return [str(each.get("@odata.id")) for each in _members(self._get(link))] if link else []

    def _choose(self, links: list[str]) -> Json:
        def rank(link: str) -> int:
            name = link.rstrip("/").rpartition("/")[2].lower()
            return _NAMES.index(name) if name in _NAMES else len(_NAMES)

        for link in sorted(links, key=rank)[:_MOST_SERVICES]:
            log = self._get(link)
            suits = rank(link) < len(_NAMES) or log.get("LogEntryType") == "SEL" or len(links) == 1
            if suits and dig(log, "Entries", "@odata.id"):
                return log
        raise DriverError("the BMC has no event log")

    def _first_page(self, link: str) -> Json:
        try:
            return self._get(link)
        except DriverError as error:
            # It may be too large for one reply.
            with suppress(DriverError):
                return self._get(f"{link}?$top={MOST_ENTRIES}")
            raise error

    def _newest_first(self, link: str, page: Json) -> Iterator[Json]:
        members = _members(page)
        if len(members) > 1 and _is_newer(members[0], members[-1]):
            return self._from(page)
        if (skip := _count(page) - MOST_ENTRIES) > 0 and len(members) < _count(page):
            with suppress(DriverError):
                page = self._get(f"{link}?$skip={skip}")
        return reversed(deque(self._from(page), maxlen=MOST_ENTRIES))

    def _from(self, page: Json) -> Iterator[Json]:
        for _ in range(_MOST_PAGES):
            yield from _members(page)
            following = page.get("Members@odata.nextLink") or page.get("@odata.nextLink")
            if not (following and _members(page)):
                return
            page = self._get(following)
        raise DriverError(f"the BMC's event log has more than {_MOST_PAGES} pages")


def _members(page: Json) -> list[Json]:
    members = page.get("Members")
    return [each for each in members if isinstance(each, dict)] if isinstance(members, list) else []


def _count(page: Json) -> int:
    count = page.get("Members@odata.count")
    return count if isinstance(count, int) else len(_members(page))


def _is_newer(one: Json, other: Json) -> bool:
    """By their numbers if they have any, since the clock may have been set in between."""
    ids = [str(each.get("Id") or each.get("@odata.id")).rstrip("/").rpartition("/")[2] for each in (one, other)]
    if all(each.isdecimal() and len(each) < 20 for each in ids):
        return int(ids[0]) > int(ids[1])
    return (_written(one) or 0.0) > (_written(other) or 0.0)


def _written(entry: Json) -> float | None:
    return _instant(entry.get("EventTimestamp")) or _instant(entry.get("Created"))


def _instant(text: object) -> float | None:
    try:
        moment = datetime.fromisoformat(str(text))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None


def _words(entry: Json) -> str:
    if isinstance(message := entry.get("Message"), str) and message.strip():
        return message
    parts = (entry.get(key) for key in ("SensorType", "EntryCode", "MessageId"))
    return ", ".join(part for part in parts if isinstance(part, str) and part) or "An entry with no message"
