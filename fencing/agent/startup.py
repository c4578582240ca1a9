"""From the command line's settings to a running agent: its name, boot, login, sockets and state file."""

import logging
import re
import socket
from pathlib import Path
from typing import NamedTuple

from fencing.agent import login, process
from fencing.agent.api_server import ApiServer
from fencing.agent.devices import Watchdog
from fencing.agent.protocol import Identity
from fencing.agent.shell import Shell
from fencing.agent.state_file import StateFile
from fencing.api.agent_lease import LONGEST_PREFIXED, MAX_NAME, endpoint, lease_name
from fencing.api.witness import PORT
from fencing.errors import FencingError, UsageError
from fencing.serving import bind

STATE_DIR = Path("/var/lib/node-fencing")
_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
log = logging.getLogger(__name__)

Address = tuple[str, int]


class Settings(NamedTuple):
    node_name: str
    namespace: str
    watchdog: str
    allow_shared_kernel: bool
    listen: Address | None
    advertise: Address | None
    metrics_address: Address | None
    state_dir: Path | None
    boot_id: str | None
    kubeconfig: str | None
    context: str | None


def run(settings: Settings) -> None:
    node, boot_id = settings.node_name, _boot_id(settings.boot_id)
    if len(node) > MAX_NAME or not re.fullmatch(rf"{_LABEL}(\.{_LABEL})*", node):
        raise UsageError(f"--node-name {node[:60]!r} is not a Node's name of at most {MAX_NAME} characters")
    if len(lease_name(node)) > MAX_NAME:
        raise UsageError(
            f"--node-name {node[:60]!r} starts as an agent's Lease does, so it can have at most {LONGEST_PREFIXED} "
            "characters. Give the node another name"
        )
    if len(settings.namespace) > 63 or not re.fullmatch(_LABEL, settings.namespace):
        raise UsageError(f"--namespace {settings.namespace[:70]!r} is not the name of a namespace")
    access = login.find(settings.kubeconfig, settings.context)
    udp = bind("--listen", settings.listen or (_own_address(access), PORT), socket.SOCK_DGRAM)
    listener = settings.metrics_address and bind("--metrics-address", settings.metrics_address, socket.SOCK_STREAM)

    claims = access.claims()
    if claims.namespace != settings.namespace:
        claims = login.Claims()
    pod, account = claims.pod, claims.serviceaccount
    address = _advertised(settings.advertise or udp.getsockname()[:2], access)
    identity = Identity(node, boot_id, address, pod.name, pod.uid, account.name, account.uid)
    api = ApiServer(access, settings.namespace, node)
    watchdog = Watchdog(settings.watchdog, settings.allow_shared_kernel)
    shell = Shell(identity, udp, api, watchdog, _state_file(settings.state_dir, node, settings.watchdog))

    process.protect()
    if listener:
        from fencing.agent import metrics  # 4 MiB that an agent with no metrics address need not carry

        listener.listen()
        metrics.serve(listener, shell)
    with process.logging_apart():
        log.info("the agent of %s is at %s, in boot %s", node, address, boot_id)
        shell.run()
        log.info("stopped")


def _boot_id(given: str | None) -> str:
    if given is None:
        try:
            return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        except OSError:
            raise FencingError("the kernel gives no boot ID. The agent runs on Linux only") from None
    if not (0 < len(given) <= 128 and given.isascii() and given.isprintable()):
        raise UsageError("--boot-id must be 1 to 128 printable ASCII characters")
    return given


def _own_address(access: login.Login) -> str:
    """The address from which this host reaches the API server. Connecting a UDP socket sends nothing."""
    try:
        family, kind, _, _, server = socket.getaddrinfo(access.host, access.port, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as probe:
            probe.connect(server)
            return str(probe.getsockname()[0])
    except OSError as error:
        raise FencingError(f"cannot tell this node's address ({error.strerror}). Give it with --listen") from None


def _advertised(address: Address, access: login.Login) -> str:
    host, port = address
    if host in ("", "0.0.0.0", "::"):
        host = _own_address(access)
    text = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    if len(text) > 64 or endpoint(text) is None:
        raise UsageError(f"other nodes cannot reach {text[:70]}. Give an IP address and port with --advertise")
    return text


def _state_file(directory: Path | None, node: str, watchdog: str) -> StateFile | None:
    try:
        return StateFile(directory or STATE_DIR, node, watchdog)
    except OSError as error:
        if directory:
            raise FencingError(f"--state-dir {directory} cannot be used: {error.strerror}") from None
        log.warning("%s: %s. With no state file, a restart in an API outage resets the node", STATE_DIR, error.strerror)
        return None
