"""The parts of a Pacemaker CIB that describe fencing: its nodes, stonith resources and fencing levels."""

import io
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from fencing.errors import FencingError
from fencing.inventory.model import Unclear, UnknownFormat
from fencing.userfiles import MAX_DEPTH


class Stonith(NamedTuple):
    type: str
    parameters: dict[str, str]
    stopped: bool


class Cib:
    def __init__(self, text: str) -> None:
        root = _parse(text)
        if not any(element.tag in ("cib", "configuration", "resources", "primitive") for element in root.iter()):
            raise UnknownFormat
        self._configuration = next(root.iter("configuration"), root)
        self._by_id = {element.get("id"): element for element in self._configuration.iter()}
        self._parents = {child: parent for parent in self._configuration.iter() for child in parent}
        self.nodes = {node.get("uname", ""): node for node in self._configuration.iter("node") if node.get("uname")}
        self.levels = [level.attrib for level in self._configuration.iter("fencing-level")]
        self.resources = {
            primitive.get("id", ""): primitive
            for primitive in self._configuration.iter("primitive")
            if self._template(primitive).get("class") == "stonith"
        }

    def stonith(self, name: str) -> Stonith:
        primitive = self.resources[name]
        template = self._template(primitive)
        meta, holder = self.pairs(template, "meta_attributes"), self._parents.get(primitive)
        if holder is not None and holder.tag in ("group", "clone"):
            meta |= self.pairs(holder, "meta_attributes")
        meta |= self.pairs(primitive, "meta_attributes")
        parameters = self.pairs(template) | self.pairs(primitive)
        return Stonith(template.get("type", ""), parameters, meta.get("target-role", "").lower() == "stopped")

    def pairs(self, owner: Element, tag: str = "instance_attributes") -> dict[str, str]:
        found: dict[str, str] = {}
        for block in map(self._resolved, owner.findall(tag)):
            if block.find("rule") is not None:
                raise Unclear("has attributes that depend on a rule. Write out their values")
            for written in block.findall("nvpair"):
                pair = self._resolved(written)
                name, value = written.get("name") or pair.get("name", ""), pair.get("value", "")
                if found.setdefault(name, value) != value:
                    raise Unclear(f"the attribute {name} is given twice, with different values")
        return found

    def _template(self, primitive: Element) -> Element:
        name = primitive.get("template")
        if name is not None and name not in self._by_id:
            raise FencingError(f"the resource {primitive.get('id')} uses the template {name}, which is not in the file")
        return primitive if name is None else self._by_id[name]

    def _resolved(self, element: Element) -> Element:
        reference = element.get("id-ref")
        if reference is not None and reference not in self._by_id:
            raise Unclear(f"refers to {reference}, which is not in the file")
        return element if reference is None else self._by_id[reference]


def _parse(text: str) -> Element:
    if "<!DOCTYPE" in text:
        raise FencingError("has a DOCTYPE, which no CIB has")
    depth = 0
    try:
        for event, element in ElementTree.iterparse(io.StringIO(text.lstrip()), ("start", "end")):
            depth += 1 if event == "start" else -1
            if depth > MAX_DEPTH:
                raise FencingError(f"is nested more than {MAX_DEPTH} deep")
            root: Element = element
    except ElementTree.ParseError as error:
        raise FencingError(f"is not valid XML: {error}") from None
    return root
