"""What an agent keeps on the host's disk."""

import pytest

from fencing.agent.memory import Memory
from fencing.agent.state_file import StateFile
from fencing.api.witness import Revocation
from fencing.api.witness_keys import KeyRing
from fencing.errors import FencingError
from tests.support.agents import new_key

MEMORY = Memory(KeyRing(new_key(), new_key()), acknowledged=(Revocation("b", "uid", "boot", b"\xff" * 64),))


def test_what_is_saved_comes_back_and_only_its_owner_can_read_it(tmp_path):
    file = StateFile(tmp_path / "state", "a")
    assert file.load() is None
    file.save(MEMORY)
    assert file.load() == MEMORY and file.path.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "spoil",
    [lambda text: text[:-9], lambda text: "[" * 99999, lambda text: text.replace('"version":1', '"version":2')],
    ids=["cut", "deep", "newer"],
)
def test_a_file_that_cannot_be_read_is_forgotten_whole_keys_and_all(tmp_path, spoil):
    file = StateFile(tmp_path, "a")
    file.save(MEMORY)
    file.path.write_text(spoil(file.path.read_text()))
    assert file.load() is None


def test_a_second_agent_of_one_node_is_refused(tmp_path):
    StateFile(tmp_path, "a")
    StateFile(tmp_path, "b")
    with pytest.raises(FencingError, match="another agent for a"):
        StateFile(tmp_path, "a")
