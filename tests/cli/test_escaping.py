"""No text from a BMC, a Node or a user can move the cursor, or reorder or hide a part of a line."""

import logging
import sys
import unicodedata

import pytest

from fencing import logs
from fencing.cli import output
from fencing.text import one_line, shortened

TRICK = "ok\u202egnp.exe\x1b[2J\u200b\u2028\U000e0041"
SPELLED = r"ok\u202egnp.exe\x1b[2J\u200b\u2028\U000e0041"


def test_every_control_and_format_character_is_spelled_out():
    every = "".join(map(chr, range(sys.maxunicode + 1)))
    assert not {"Cc", "Cf", "Cs", "Zl", "Zp"} & set(map(unicodedata.category, one_line(every)))


def test_ordinary_text_of_any_script_stays():
    assert one_line("Größe\u00a0节点 שלום é") == "Größe\u00a0节点 שלום é"


def test_stored_text_is_bounded_after_it_is_spelled_out():
    assert shortened("\u202e" * 50, 20) == r"\u202e\u202e\u202..."


def test_lines_tables_and_errors_are_escaped(capsys):
    output.say(TRICK)
    output.Table("A").print([[TRICK]])
    output.error(TRICK)
    assert "".join(capsys.readouterr()).count(SPELLED) == 3


@pytest.mark.parametrize("form", ["json", "yaml"])
def test_documents_and_log_lines_are_escaped(capsys, form):
    output.emit(form, {"message": TRICK})
    line = logs._Formatter(as_json=form == "json").format(logging.makeLogRecord({"msg": TRICK, "levelname": "INFO"}))
    shown = capsys.readouterr().out.replace("\n", "") + line
    assert shown.count("gnp.exe") == 2 and shown.isprintable()
