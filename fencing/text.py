"""Making text from a BMC, a Node or a user safe to show. Every log line and every report goes through `one_line`."""

import unicodedata

# Controls, format characters such as the right-to-left override, halves of a pair, and line and paragraph separators.
_UNSAFE = {"Cc", "Cf", "Cs", "Zl", "Zp"}


def one_line(text: str) -> str:
    """Spells out each character that could move the cursor, reorder the line or hide a part of it."""
    if text.isprintable():
        return text
    return "".join(_spelled(each) if unicodedata.category(each) in _UNSAFE else each for each in text)


def shortened(text: str, longest: int) -> str:
    """As `one_line`, for text that is to be stored, and that kubectl will print as it is."""
    line = one_line(text[: longest + 1])
    return line if len(line) <= longest else f"{line[: longest - 3]}..."


def _spelled(character: str) -> str:
    code = ord(character)
    return f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"
