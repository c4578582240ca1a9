"""The reference pages say what the code says."""

from fencing.cli.main import COMMANDS, build_parser
from tools import parsers, reference


def test_the_reference_pages_are_current():
    stored = {path.name: path.read_text() for path in reference.DIRECTORY.iterdir()}
    assert stored == reference.pages(), "run: make generate"


def test_every_argument_has_help():
    def unexplained(parser):
        for action in parsers.arguments(parser):
            if not action.help:
                yield f"{parser.prog} {action.dest}"
        for command in parsers.subcommands(parser).values():
            yield from unexplained(command)

    assert not list(unexplained(build_parser(COMMANDS)))
