"""Lists a parser's arguments and commands. argparse has no public way, so this one file uses its private names."""

import argparse


def subcommands(parser: argparse.ArgumentParser) -> dict[str, argparse.ArgumentParser]:
    actions = (action for action in parser._actions if isinstance(action, argparse._SubParsersAction))
    return {name: command for action in actions for name, command in action.choices.items()}


def arguments(parser: argparse.ArgumentParser) -> list[argparse.Action]:
    """Its own flags and positional arguments, but for `--help`."""
    return [each for each in parser._actions if not isinstance(each, argparse._HelpAction | argparse._SubParsersAction)]
