"""One fence as an incident report: who asked, what we saw, what was tried, what was released, and each step."""

from collections.abc import Iterable, Iterator

from fencing.api import causes, durations, times
from fencing.api.fence import NodeFence
from fencing.api.records import LogRead, Symptoms
from fencing.cli import authors, output
from fencing.cli.output import Table, Text
from fencing.cli.reports.snapshot import began
from fencing.cli.reports.state import asked_by

_LOG_RESULTS = {
    "Read": "logged nothing since the node was last healthy",
    "Incomplete": "was read only in part",
    "Failed": "could not be read",
    "NoLog": "has no log that we can read",
}


def elapsed(seconds: float) -> str:
    return f"{max(seconds, 0):.2f} s" if seconds < 60 else durations.spoken(seconds)


def to_the_second(stamp: str | None) -> str:
    instant = times.parse(stamp)
    return "at an unknown time" if instant is None else times.stamp(instant)


def print_report(fence: NodeFence) -> None:
    status = fence.status
    because = f": {output.sentence(fence.spec.reason)}" if fence.spec.reason else "."
    forced = ", with force" if fence.spec.force else ""
    output.say(Text(fence.name, "bold"), f" was asked for by {asked_by(fence)}{forced}{because}")
    output.say()
    for label, lines in (
        ("Likely cause", [causes.of_fence(fence)]),
        ("Symptoms", _symptoms(status.symptoms)),
        ("Event log", _event_log(fence)),
        ("Policy", [status.policy]),
        ("Also asked", authors.later_requests(fence)),
        ("Failed", (f"{to_the_second(x.time)}  {x.method}, {x.reason}: {x.message}" for x in status.failures)),
        ("Proof", [status.proof.message] if status.proof else []),
        ("Released", _released(fence)),
    ):
        _section(label, lines)
    _timeline(fence)
    if not fence.finished:
        output.say(Text("Now: ", "warn"), status.message or "No controller has started on it yet.")


def _section(label: str, lines: Iterable[str]) -> None:
    for number, line in enumerate(filter(None, lines)):
        output.say(Text(f"{'' if number else label + ':':15}", "dim"), line)


def _symptoms(seen: Symptoms | None) -> list[str]:
    return seen.sentences() if seen else []


def _event_log(fence: NodeFence) -> Iterator[str]:
    status = fence.status
    yield from (f"{to_the_second(each.time)}  {each.source}: {each.message}" for each in status.evidence)
    yield from (_remark(each, any(x.source == each.device for x in status.evidence)) for each in status.logs_read)
    if status.symptoms and status.commands and not (status.logs_read or fence.finished):
        yield "It is read once the fence needs the device no more."


def _remark(read: LogRead, has_entries: bool) -> str:
    if read.result == "Read" and has_entries:
        return read.message and output.sentence(f"{read.device}: {read.message}")
    return output.sentence(": ".join(filter(None, (f"{read.device} {_LOG_RESULTS[read.result]}", read.message))))


def _released(fence: NodeFence) -> Iterator[str]:
    if pods := fence.status.released_pods:
        left = ", for someone else to delete" if pods.count and fence.status.release == "None" else ""
        yield output.count(pods.count, "pod") + left
        yield from pods.names
        if pods.count > len(pods.names):
            yield f"and {pods.count - len(pods.names)} more"


def _timeline(fence: NodeFence) -> None:
    start = began(fence)
    if moments := [(times.parse(step.time) or start, step) for step in fence.status.steps]:
        output.say()
        Table("TIME", "AFTER", "STEP", "MESSAGE").print(
            (times.stamp(when), elapsed(when - start), step.name, step.message) for when, step in moments
        )
