"""The notifier and Red Hat's hook, on files that the agent's code wrote. `make qemu-test` has a real crash kernel."""

import socket
import subprocess
from pathlib import Path

import pytest

from fencing.agent.memory import Memory
from fencing.agent.state_file import StateFile
from fencing.api import crash_notice
from fencing.api.agent_lease import Assignment, Peer
from fencing.api.witness_keys import KeyRing
from fencing.api.witness_seal import new_key
from tests.support.wait import wait_for

KDUMP = Path(__file__).parents[2] / "kdump"
NOTICE = crash_notice.make("random")


@pytest.fixture
def witness():
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        udp.settimeout(60)
        yield udp


def leave_notice(directory, witness, dump_within=4):
    """Returns what stands in for the watchdog."""
    peer = Peer("b", f"127.0.0.1:{witness.getsockname()[1]}", ())
    given = Assignment(members=("b",), peers=(peer,), dump_within=dump_within)
    memory = Memory(
        KeyRing(new_key(), new_key()), assignment=given, opened_boot="old", crash_boot="old", crash_notice=NOTICE
    )
    watchdog = directory / "watch dog"
    StateFile(directory, "a", str(watchdog)).save(memory)
    watchdog.touch()
    return watchdog


def assert_nothing_done(witness, watchdog):
    witness.setblocking(False)
    with pytest.raises(BlockingIOError):
        witness.recv(100)
    assert watchdog.read_text() == ""


def as_in_a_crash_kernel(*argv, boot="new"):
    """Runs it in a mount namespace whose /proc has only a crash kernel's two files."""
    script = """mount -t tmpfs proc /proc; echo core >/proc/vmcore; mkdir -p /proc/sys/kernel/random
        echo "$0" >/proc/sys/kernel/random/boot_id; exec "$@" """
    command = ["unshare", "--mount", "sh", "-ec", script, boot, *argv]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_it_refuses_to_run_in_an_ordinary_kernel(tmp_path, witness):
    watchdog = leave_notice(tmp_path, witness)
    done = subprocess.run([KDUMP / "node-fencing-notify", tmp_path], capture_output=True, text=True)
    assert done.returncode == 1 and "this is no crash kernel" in done.stderr
    assert_nothing_done(witness, watchdog)


def test_only_root_can_read_the_notice_and_it_goes_with_the_policy(tmp_path, witness):
    leave_notice(tmp_path / "on", witness)
    assert (tmp_path / "on/a.dump").stat().st_mode & 0o777 == 0o600
    (tmp_path / "off").mkdir()
    (tmp_path / "on/a.dump").rename(tmp_path / "off/a.dump")
    leave_notice(tmp_path / "off", witness, dump_within=0)
    assert not (tmp_path / "off/a.dump").exists()


@pytest.mark.system
def test_in_a_crash_kernel_it_sends_the_notice_and_feeds_the_watchdog(tmp_path, witness):
    # The fourth notice needs time to be left after three rounds, which bash may count as four seconds or more.
    watchdog = leave_notice(tmp_path, witness, dump_within=10)
    done = as_in_a_crash_kernel(KDUMP / "node-fencing-notify", tmp_path / "absent", tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert [crash_notice.parse(witness.recv(100)) for _ in range(4)] == [NOTICE] * 4
    wait_for(lambda: watchdog.read_text().startswith(".."), "two feeds")


@pytest.mark.system
@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("boot old", "boot new", "still runs"),
        ("version 1", "version 2", "of another version"),
        ("seconds 4", "seconds a[$(id)]", "is damaged"),
    ],
)
def test_it_sends_nothing_for_its_own_boot_or_from_a_bad_file(tmp_path, witness, old, new, error):
    watchdog, file = leave_notice(tmp_path, witness), tmp_path / "a.dump"
    file.write_text(file.read_text().replace(old, new))
    done = as_in_a_crash_kernel(KDUMP / "node-fencing-notify", tmp_path)
    assert done.returncode == 1 and error in done.stderr
    assert_nothing_done(witness, watchdog)


@pytest.mark.system
@pytest.mark.parametrize("mounted_at", ["sysroot", "kdumproot", None])
def test_red_hats_hook_finds_the_notice_and_never_cancels_the_dump(tmp_path, witness, mounted_at):
    leave_notice(tmp_path / (mounted_at or "unmounted") / "var/lib/node-fencing", witness)
    hook = (KDUMP / "redhat/50-node-fencing").read_text().replace("/usr/local/sbin", str(KDUMP))
    for folder in ("sysroot", "kdumproot"):
        hook = hook.replace(f" /{folder}/", f" {tmp_path}/{folder}/")
    done = as_in_a_crash_kernel("sh", "-c", hook)
    assert done.returncode == 0
    assert witness.recv(100).decode() == NOTICE if mounted_at else "no agent has left a notice" in done.stderr
