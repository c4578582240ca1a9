"""What is stored only to tell an operator what happened. No decision rests on any of it."""

from typing import Annotated, Literal

from fencing.api.objects import Model
from fencing.api.schema import doc

INCIDENTS_KEPT = 20
Answer = Literal["Answered", "Silent"]


class BadCondition(Model, frozen=True):
    type: Annotated[str, doc("The Node's condition.")]
    status: Annotated[str, doc("Its value.")]
    reason: Annotated[str, doc("Its reason.")] = ""
    message: Annotated[str, doc("Its message.")] = ""


class Symptoms(Model, frozen=True):
    last_healthy: Annotated[
        str, doc("Its last heartbeat, or when a condition turned bad if that was earlier.", format="date-time")
    ]
    heartbeat: Annotated[Literal["OnTime", "Overdue"] | None, doc("The kubelet's Lease. Unset if it has none.")] = None
    conditions: Annotated[
        tuple[BadCondition, ...], doc("Ready unless it was True, and the conditions that its policy names.")
    ] = ()
    agent: Annotated[Answer | None, doc("Whether its agent answered. Unset if it has none.")] = None
    kernel: Annotated[Answer | None, doc("Whether its kubelet's port answered. Unset if it was not tried.")] = None
    power: Annotated[Literal["On", "Off"] | None, doc("What its devices read. Unset if none had answered.")] = None


class Failure(Model, frozen=True):
    method: Annotated[str, doc("The method of fencing.")]
    time: Annotated[str, doc("When it first failed in this way.", format="date-time")]
    reason: Annotated[str, doc("Why, in one word.")] = ""
    message: Annotated[str, doc("The same in a sentence.")] = ""


class ReleasedPods(Model, frozen=True):
    count: Annotated[int, doc("How many.")]
    names: Annotated[tuple[str, ...], doc("The first 20, as NAMESPACE/NAME.")] = ()


class Evidence(Model, frozen=True):
    source: Annotated[str, doc("The FenceDevice whose log has it.")]
    message: Annotated[str, doc("The event, in words.")]
    time: Annotated[
        str | None, doc("When, by the controller's clock. Unset if the device could not tell.", format="date-time")
    ] = None


class LogRead(Model, frozen=True):
    device: Annotated[str, doc("The FenceDevice.")]
    result: Annotated[Literal["Read", "Incomplete", "Failed", "NoLog"], doc("NoLog means that its driver reads none.")]
    message: Annotated[str, doc("What went wrong, or what else to know, such as that the log is full.")] = ""


class Incident(Model, frozen=True):
    kind: Annotated[
        Literal["WouldFence", "UnplannedReboot"],
        doc("A dry run's wait ran out, or it booted with no fence, maintenance or announced shutdown."),
    ]
    time: Annotated[str, doc("When we noticed.", format="date-time")]
    message: Annotated[str, doc("What we saw.")] = ""
