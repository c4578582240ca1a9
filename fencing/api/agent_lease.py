"""An agent's Lease: what the agent promises, what the controller asks of it, and the revocation.

The agent creates the Lease and writes its `Report`. The controller writes the `Assignment` and the revocation. Every
write is a compare-and-swap, so a revocation freezes exactly one report, and the controller relies on that one.
Any agent can read any of these Leases, so they hold public keys only.

The invariant: of `n` witnesses, proof takes `half(n)` and a fence takes `n - half(n) + 1` acknowledgements. The two
sets always share a witness, and a witness that has acknowledged never vouches for that boot again.

A `Suspension` names one report, and is in force while the Lease holds that report. So every write of the agent lifts
it, and a revocation that finds it in force shows that the agent has written nothing since.
"""

import functools
import ipaddress
from collections.abc import Set
from typing import Annotated, Literal, Self, TypeVar

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from fencing.api import keys
from fencing.api.objects import Lease
from fencing.api.safety import upholds

FORMAT = 1
MAX_NAME = 253
LONGEST_PREFIXED = MAX_NAME - len(keys.AGENT_LEASE_PREFIX)
MAX_WITNESSES = 32
MAX_PEERS = 128
MAX_NOTICES = 16
MAX_TIMEOUT = 86400.0
_MAX_ANNOTATION = 65536

Name = Annotated[str, Meta(max_length=253)]
BootID = Annotated[str, Meta(max_length=128)]
Seconds = Annotated[float, Meta(ge=0, le=MAX_TIMEOUT)]
Names = Annotated[tuple[Name, ...], Meta(max_length=MAX_WITNESSES)]
# The key in use, then the one that will follow it. A key is published a whole rotation before it is used.
PublicKeys = Annotated[tuple[Annotated[str, Meta(max_length=96)], ...], Meta(max_length=2)]
Digest = Annotated[str, Meta(max_length=64)]
Notices = Annotated[dict[Name, Annotated[str, Meta(max_length=128)]], Meta(max_length=MAX_NOTICES)]
WatchdogKind = Literal["", "hardware", "virtual", "software", "simulated"]


def lease_name(node: str) -> str:
    """`agent-NODE`, or just `NODE` if there is no room for the prefix. The admission policy has the same rule.

    A name that is too long for the prefix and itself starts with it would take another node's Lease. It gets a name
    that is too long to exist, and its agent refuses to start.
    """
    bare = len(node) > LONGEST_PREFIXED and not node.startswith(keys.AGENT_LEASE_PREFIX)
    return node if bare else keys.AGENT_LEASE_PREFIX + node


def node_of(name: str) -> str | None:
    """The node whose agent has the Lease of this name, if it is an agent's."""
    node = name.removeprefix(keys.AGENT_LEASE_PREFIX)
    return node if node and lease_name(node) == name else None


def half(witnesses: int) -> int:
    return (witnesses + 1) // 2


@functools.lru_cache(maxsize=8192)
def endpoint(address: str) -> tuple[str, int] | None:
    """`IP:PORT` as a socket address. A node writes it, so a name or anything but one host's address is refused."""
    host, _, port = address.rpartition(":")
    try:
        ip = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return None
    ip = getattr(ip, "ipv4_mapped", None) or ip
    if ip.is_multicast or ip.is_unspecified or ip.is_link_local or (ip.version == 4 and ip.is_reserved):
        return None
    if not (port.isascii() and port.isdigit() and len(port) <= 5 and 0 < int(port) < 65536):
        return None
    return str(ip), int(port)


class Report(msgspec.Struct, frozen=True, rename="camel"):
    """What the agent has recorded. While `armed`, the device is open and these are the time-outs that hold."""

    version: int = FORMAT
    serial: int = 0  # makes each write a change, so that it shuts out an earlier one still on its way
    boot_id: BootID = ""
    armed: bool = False
    isolation_timeout: Seconds = 0.0
    watchdog_timeout: Seconds = 0.0
    witnesses: Names = ()
    address: Annotated[str, Meta(max_length=64)] = ""
    keys: PublicKeys = ()
    watchdog_kind: WatchdogKind = ""
    refusal: Annotated[str, Meta(max_length=1024)] = ""
    stopped: bool = False
    pod: Name = ""
    pod_uid: Name = ""
    service_account: Name = ""
    service_account_uid: Name = ""
    suspendable: bool = False  # it honours a suspension; release 1 agents do not
    crash_digest: Digest = ""  # of the notice that this boot's crash kernel would send
    crash_notices: Notices = {}  # those that it has had from its group, by node


class Peer(msgspec.Struct, frozen=True):
    name: Name
    address: Annotated[str, Meta(max_length=64)]
    keys: PublicKeys
    crash_digest: Digest = msgspec.field(default="", name="crashDigest")


class Assignment(msgspec.Struct, frozen=True, rename="camel"):
    """What the controller asks of an agent."""

    version: int = FORMAT
    hold: Annotated[str, Meta(max_length=1024)] = ""  # why it must not be armed; empty means arm
    isolation_timeout: Annotated[float, Meta(gt=0, le=MAX_TIMEOUT)] = 20.0
    watchdog_timeout: Annotated[float, Meta(gt=0, le=MAX_TIMEOUT)] = 10.0
    machine_silent: Annotated[float, Meta(gt=0)] = 25.0
    group: Name = ""
    members: Names = ()  # the rest of its group, whom it watches
    vouching: bool = True  # whether their word is proof; false under `witnesses: 0`
    peers: Annotated[tuple[Peer, ...], Meta(max_length=MAX_PEERS)] = ()  # all whom it may have to ask or answer
    controller_keys: PublicKeys = ()
    dump_within: Seconds = 0.0  # 0 unless its policy has `crashDump`

    @property
    def witnesses(self) -> tuple[str, ...]:
        return self.members if self.vouching else ()


class Suspension(msgspec.Struct, frozen=True):
    serial: int  # of the report
    time: Annotated[str, Meta(max_length=64)]  # tells two suspensions of one report apart; no wait is timed by it
    version: int = FORMAT


_Stored = TypeVar("_Stored", Report, Assignment, Suspension)


def _decode(text: str | None, kind: type[_Stored]) -> _Stored | None:
    if not text or len(text) > _MAX_ANNOTATION:
        return None
    try:
        value = msgspec.json.decode(text, type=kind)
    except (ValueError, RecursionError):
        return None
    return value if value.version == FORMAT else None


def encode(value: Report | Assignment | Suspension) -> str:
    return msgspec.json.encode(value).decode()


_UNREADABLE = Report(refusal="the report in its Lease cannot be read; is the agent newer than the controller?")


class AgentLease(msgspec.Struct, frozen=True):
    """One version of an agent's Lease. A report that cannot be read counts as not armed."""

    node: str
    uid: str
    resource_version: str
    report: Report
    assignment: Assignment | None = None
    revoked_boot: str = ""
    deleting: bool = False
    suspended: bool = False

    @classmethod
    def parse(cls, lease: Lease) -> Self:
        meta = lease.metadata
        report = _decode(meta.annotations.get(keys.AGENT_REPORT), Report) or _UNREADABLE
        if report.armed and not (report.boot_id and report.isolation_timeout and report.watchdog_timeout):
            report = _UNREADABLE
        suspension = _decode(meta.annotations.get(keys.SUSPENSION), Suspension)
        return cls(
            node=node_of(meta.name) or "",
            uid=meta.uid,
            resource_version=meta.resource_version,
            report=report,
            assignment=_decode(meta.annotations.get(keys.AGENT_ASSIGNMENT), Assignment),
            revoked_boot=meta.annotations.get(keys.REVOKED_BOOT, ""),
            deleting=bool(meta.deletion_timestamp),
            suspended=suspension is not None and suspension.serial == report.serial,
        )

    @property
    def armed(self) -> bool:
        return self.report.armed

    @property
    def boot_id(self) -> str:
        return self.report.boot_id

    @property
    def isolation_timeout(self) -> float:
        return self.report.isolation_timeout

    @property
    def watchdog_timeout(self) -> float:
        return self.report.watchdog_timeout

    @property
    def watchdog_kind(self) -> WatchdogKind:
        return self.report.watchdog_kind

    @property
    def witnesses(self) -> tuple[str, ...]:
        return self.report.witnesses

    @property
    def refusal(self) -> str:
        return self.report.refusal

    @property
    def pod(self) -> str:
        return self.report.pod

    @property
    def pod_uid(self) -> str:
        return self.report.pod_uid

    @property
    def service_account(self) -> str:
        return self.report.service_account

    @upholds("1: the watchdog's deadline")
    def wait(self) -> float:
        """Seconds from the agent's last possible proof until the machine must have reset."""
        return self.isolation_timeout + 3 * self.watchdog_timeout + 2

    @upholds("1: acknowledgements")
    def enough(self, acks: Set[str]) -> bool:
        """Whether the witnesses that have not acknowledged are too few to make up the half.

        One list is enough while a group changes: the agent needs half of every list that its Lease may hold.
        """
        listed = set(self.witnesses)
        return not listed or len(listed - acks) < half(len(listed))


def _annotated(lease: Lease, key: str, value: str) -> Lease:
    annotations = {name: text for name, text in lease.metadata.annotations.items() if name != key}
    if value:
        annotations[key] = value
    return replace(lease, metadata=replace(lease.metadata, annotations=annotations))


def revoke(lease: Lease, boot_id: str) -> Lease:
    return _annotated(lease, keys.REVOKED_BOOT, boot_id)


def clear_revocation(lease: Lease) -> Lease:
    return _annotated(lease, keys.REVOKED_BOOT, "")


def suspend(lease: Lease, report: Report, time: str) -> Lease:
    return _annotated(lease, keys.SUSPENSION, encode(Suspension(report.serial, time)))


def clear_suspension(lease: Lease) -> Lease:
    return _annotated(lease, keys.SUSPENSION, "")


def assign(lease: Lease, assignment: Assignment) -> Lease:
    return _annotated(lease, keys.AGENT_ASSIGNMENT, encode(assignment))


def with_report(lease: Lease, report: Report) -> Lease:
    return _annotated(lease, keys.AGENT_REPORT, encode(report))
