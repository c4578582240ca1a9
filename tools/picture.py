"""Runs `fencing demo`, and draws what it printed as the README's picture."""

import subprocess
import sys
from html import escape
from pathlib import Path

PICTURE = Path(__file__).parent.parent / "docs" / "demo.svg"
_COLUMN, _ROW, _MARGIN = 7.3, 17, 16
_COLOURS = {"$ ": "#ffffff", "  machine ": "#ff7b72", "  NodeFence ": "#79c0ff", "Passed.": "#7ee787"}


def draw(lines: list[str]) -> str:
    width, height = round(max(map(len, lines)) * _COLUMN) + 2 * _MARGIN, len(lines) * _ROW + 2 * _MARGIN
    rows = [
        f'<text x="{_MARGIN}" y="{_MARGIN + 12 + row * _ROW}" fill="{_colour(line)}" xml:space="preserve">'
        f"{escape(line)}</text>"
        for row, line in enumerate(lines)
        if line
    ]
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" height="{height}"'
        ' font-family="ui-monospace, Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="12">'
    )
    return "\n".join([head, '<rect width="100%" height="100%" rx="8" fill="#0d1117"/>', *rows, "</svg>", ""])


def _colour(line: str) -> str:
    return next((colour for words, colour in _COLOURS.items() if words in line), "#c9d1d9")


if __name__ == "__main__":
    demo = subprocess.run([sys.executable, "-m", "fencing", "demo"], stdout=subprocess.PIPE, text=True, check=True)
    PICTURE.write_text(draw(["$ fencing demo", *demo.stdout.splitlines()]))
