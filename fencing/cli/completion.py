"""Print a script that makes your shell complete commands, flags and node names.

`kubectl fence` needs none: kubectl's own completion finds the program `kubectl_complete-fence` on PATH.
"""

import argparse
import itertools
import shlex

from fencing.errors import FencingError

EXAMPLES = """\
  source <(fencing completion bash)             # in ~/.bashrc
  source <(fencing completion zsh)              # in ~/.zshrc, after compinit
  fencing completion fish > ~/.config/fish/completions/fencing.fish"""
_API_TIMEOUT = 3.0
_NO_FILE_NAMES = ":4"  # tells kubectl not to offer file names


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish", "powershell"), help="the shell")


def run(args: argparse.Namespace) -> int:
    from argcomplete.shell_integration import shellcode

    print(shellcode(["fencing", "kubectl-fence"], shell=args.shell, use_defaults=False))
    return 0


def complete(parser: argparse.ArgumentParser) -> None:
    """Prints the completions that the shell asks for, and exits."""
    import argcomplete

    argcomplete.autocomplete(parser, always_complete_options=False)


def answer_kubectl(parser: argparse.ArgumentParser, words: list[str]) -> None:
    """Prints the completions of the last of `words`, which are those after `kubectl fence`."""
    import argcomplete

    finder = argcomplete.CompletionFinder(parser, always_complete_options=False)
    before = "".join(f"{shlex.quote(word)} " for word in words[:-1])
    for index in itertools.count():
        if (line := finder.rl_complete(before + "".join(words[-1:]), index)) is None:
            break
        print(line.removeprefix(before).strip())
    print(_NO_FILE_NAMES)


def node_names(args: argparse.Namespace) -> list[str]:
    from fencing.api.objects import Node
    from fencing.kube.client import Client

    try:
        return [node.name for node in Client(args.kubeconfig, args.context, _API_TIMEOUT).list(Node)]
    except FencingError:
        return []
