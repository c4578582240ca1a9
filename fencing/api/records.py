"""What is stored only to tell an operator what happened. No decision rests on any of it."""

from typing import Annotated, Literal

from fencing.api.objects import Model
from fencing.api.schema import doc

INCIDENTS_KEPT = 20
Answer = Literal["Answered", "Silent"]
PowerReading = Literal["On", "Off"]


class BadCondition(Model, frozen=True):
    type: Annotated[str, doc("The Node's condition.")]
    status: Annotated[str, doc("Its value.")]
    reason: Annotated[str, doc("Its reason.")] = ""
    message: Annotated[str, doc("Its message.")] = ""


class Symptoms(Model, frozen=True):
    last_healthy: Annotated[
        str, doc("Its last heartbeat, or when a condition turned bad if that was earlier.", format="date-time")
    ]
    last_heartbeat: Annotated[str | None, doc("When its kubelet last renewed its Lease.", format="date-time")] = None
    heartbeat_late: Annotated[bool, doc("That was longer ago than its policy's heartbeatLate.")] = False
    conditions: Annotated[
        tuple[BadCondition, ...], doc("Ready unless it was True, and the conditions that its policy names.")
    ] = ()
    agent: Annotated[Answer | None, doc("Whether its agent answered. Unset if it has none.")] = None
    kernel: Annotated[Answer | None, doc("Whether its kubelet's port answered. Unset if it was not tried.")] = None
    power: Annotated[PowerReading | None, doc("What its devices read. Unset if none had answered.")] = None

    def sentences(self) -> list[str]:
        said = [f"Its last heartbeat came at {self.last_heartbeat}."] if self.last_heartbeat else []
        for each in self.conditions:
            why = ": ".join(filter(None, (each.reason, each.message.rstrip("."))))
            said.append(f"It had {each.type}={each.status}{f' ({why})' if why else ''}.")
        for what, answer in (("agent", self.agent), ("kubelet's port", self.kernel)):
            if answer:
                said.append(f"Its {what} {'still answered' if answer == 'Answered' else 'did not answer'}.")
        return [*said, f"Its power read {self.power}."] if self.power else said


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
