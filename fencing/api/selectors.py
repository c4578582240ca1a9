"""Label selectors, with Kubernetes' meaning: an empty one selects everything."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from fencing.api.objects import Model
from fencing.api.schema import Json, doc, rule

LabelValue = Annotated[str, doc("A label's value.", maxLength=63)]


class Requirement(Model, frozen=True):
    RULES: ClassVar[tuple[Json, ...]] = (
        rule(
            "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
            "In and NotIn need values; Exists and DoesNotExist take none",
        ),
    )
    key: Annotated[str, doc("The label's key.", minLength=1, maxLength=317)]
    operator: Annotated[Literal["In", "NotIn", "Exists", "DoesNotExist"], doc("How the label is tested.")]
    values: Annotated[tuple[LabelValue, ...], doc("The values for In and NotIn.", maxItems=5000)] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        found = labels.get(self.key) in self.values if self.operator in ("In", "NotIn") else self.key in labels
        return found == (self.operator in ("In", "Exists"))


class Selector(Model, frozen=True):
    match_labels: Annotated[dict[str, LabelValue], doc("Labels that must all match.", maxProperties=32)] = {}
    match_expressions: Annotated[tuple[Requirement, ...], doc("Tests that must all pass.", maxItems=32)] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        if not self.match_labels.items() <= labels.items():
            return False
        return all(requirement.matches(labels) for requirement in self.match_expressions)

    @property
    def keys(self) -> list[str]:
        return [*self.match_labels, *(requirement.key for requirement in self.match_expressions)]
