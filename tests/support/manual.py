"""The manual as tests read it: its pages, their examples, and the commands in a shell example."""

import re
import shlex
import textwrap
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(str(path.relative_to(ROOT)) for path in (ROOT / "docs").rglob("*.md"))]
_BLOCK = re.compile(
    r"(?:^ *<!-- (?P<mark>(?:yaml|tested): [^\n]*?) -->\n+)?^ *```(?P<language>\S*)\n(?P<text>.*?)^ *```$", re.M | re.S
)
_HEREDOC = re.compile(r"<<-? ?['\"]?(\w+)['\"]?([^\n]*)\n(.*?)^\s*\1$", re.M | re.S)
_PREFIXES = {"sudo", "time", "env", "do", "then", "else", "if", "while", "until", "!", "{"}


class Block(NamedTuple):
    """`mark` is the comment above it, such as `yaml: helm` or `tested: tests/test_x.py`."""

    where: str
    language: str
    text: str
    mark: str

    @property
    def script(self):
        """What a reader would type."""
        if self.language != "console":
            return self.text
        return "".join(re.findall(r"^\$ ((?:.*\\\n)*.*\n)", self.text, re.M))

    @property
    def manifests(self):
        """The here-documents that it feeds to kubectl."""
        lines = ((found, self.script[: found.start()].rpartition("\n")[2]) for found in _HEREDOC.finditer(self.script))
        return [found[3] for found, before in lines if "kubectl" in before + found[2]]

    @property
    def commands(self):
        """Each simple command as its words, without redirections, assignments and shell keywords."""
        found, line = [], ""
        for part in _HEREDOC.sub(r"\2", self.script).replace("\\\n", " ").splitlines(keepends=True):
            line += part
            lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
            lexer.whitespace_split = True
            try:
                found += _split(list(lexer))
            except ValueError:  # A quotation goes on in the next line.
                continue
            line = ""
        return found


def _split(tokens):
    commands, words = [[]], iter(tokens)
    for word in words:
        current = commands[-1]
        if re.fullmatch(r"[<>]+&?|&>", word):
            next(words)
            if current[-1:] == ["2"]:
                current.pop()
        elif re.fullmatch(r"[|&;()<]+", word):
            commands.append([])
        elif current or not (word in _PREFIXES or re.match(r"\w+=", word)):
            current.append(word)
    return [command for command in commands if command]


def blocks(page, *languages):
    """The page's fenced blocks, or those in one of `languages`."""
    text = (ROOT / page).read_text()
    return [
        Block(
            f"{page}:{text.count(chr(10), 0, found.start('text'))}",
            found["language"],
            textwrap.dedent(found["text"]),
            found["mark"] or "",
        )
        for found in _BLOCK.finditer(text)
        if not languages or found["language"] in languages
    ]


def prose(page):
    """The page without its fenced blocks."""
    return _BLOCK.sub("", (ROOT / page).read_text())
