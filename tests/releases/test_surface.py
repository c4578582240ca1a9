"""No command, flag, field, default, metric or public Python name of a release goes, and nothing new is required."""

import argparse
from pathlib import Path

from tests.support import surface

RELEASES = sorted(Path(__file__).parent.glob("surface-*.txt"))


def test_all_that_was_released_is_still_there(lab):
    present = surface.surface(lab)
    assert RELEASES
    for release in RELEASES:
        broken = surface.broken(set(release.read_text().splitlines()), present)
        assert not broken, "\n".join([f"A program that was written against {release.stem} would break:", *broken])


def test_a_changed_function_is_noticed_and_an_added_option_is_not():
    def broken_by(function):
        released = {"f", *surface.parameter_facts("f", lambda a, b=1: None)}
        return surface.broken(released, {"f", *surface.parameter_facts("f", function)})

    assert broken_by(lambda a=0, b=1, c=2: None) == []
    assert broken_by(lambda a, b=2: None) == ["gone: f(b) = 1"]
    assert broken_by(lambda a, *, b=1: None) == ["gone: f(b) is argument 2"]
    assert broken_by(lambda a, b=1, *, c: None) == ["new: f requires c"]
    assert "gone: f(a)" in broken_by(lambda renamed, b=1: None)


def test_a_flag_that_goes_or_becomes_required_is_noticed():
    def facts(*flags, **settings):
        parser = argparse.ArgumentParser("x")
        parser.add_argument(*flags, **settings)
        return set(surface.command_facts(parser))

    released = facts("-n", "--name")
    assert surface.broken(released, facts("--name")) == ["gone: x -n"]
    assert "new: x requires --name" in surface.broken(released, facts("-n", "--name", required=True))
