"""Print a script that makes your shell complete commands, flags and node names."""

import argparse

from fencing.errors import FencingError

EXAMPLES = """\
  source <(fencing completion bash)             # in ~/.bashrc
  source <(fencing completion zsh)              # in ~/.zshrc, after compinit
  fencing completion fish > ~/.config/fish/completions/fencing.fish"""
_PATIENCE = 3.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish", "powershell"), help="the shell")


def run(args: argparse.Namespace) -> int:
    from argcomplete.shell_integration import shellcode

    print(shellcode(["fencing", "kubectl-fence"], shell=args.shell, use_defaults=False))
    return 0


def complete(parser: argparse.ArgumentParser) -> None:
    """Answers the shell, and exits."""
    import argcomplete

    argcomplete.autocomplete(parser, always_complete_options=False)


def node_names(args: argparse.Namespace) -> list[str]:
    from fencing.api.objects import Node
    from fencing.kube.client import Client

    try:
        return [node.name for node in Client(args.kubeconfig, args.context, _PATIENCE).list(Node)]
    except FencingError:
        return []
