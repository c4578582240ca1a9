"""Recognises each file's format by its content, and hands the file to that format's reader."""

import re
from collections.abc import Iterator, Sequence

from fencing import userfiles
from fencing.errors import FencingError
from fencing.inventory import csv_inventory, far, metal3, openshift, pacemaker
from fencing.inventory.model import Device, Findings
from fencing.inventory.objects import Objects

MAX_MEGABYTES = 10
_KUBERNETES = re.compile(r"""\A\s*\{|^[ -]{0,80}["']?(apiVersion|kind|baseDomain)["']? ?:""", re.MULTILINE)


def devices(paths: Sequence[str], driver: str, findings: Findings) -> Iterator[Device]:
    objects = Objects(findings)
    for path in paths:
        name = "standard input" if path == "-" else path
        try:
            raw = userfiles.read_bytes(path, MAX_MEGABYTES)
            # A spreadsheet saves in the local code page. That does no harm in a title, or a column that is not read.
            text = userfiles.decode(raw, errors="surrogateescape")
            if not text.strip():
                raise FencingError("is empty")
            if re.match(r"\s*<(\?xml|!|cib|configuration|resources|primitive|pacemaker-result)", text):
                yield from pacemaker.devices(name, userfiles.decode(raw), findings)
            elif _KUBERNETES.search(text.replace("\r", "\n")):
                objects.add(name, userfiles.decode(raw))
            else:
                yield from csv_inventory.devices(name, text, driver, findings)
        except FencingError as error:
            findings.error(name, str(error))
    yield from metal3.devices(objects, findings)
    yield from openshift.devices(objects, findings)
    yield from far.devices(objects, findings)
