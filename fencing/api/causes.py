"""What a node's symptoms and its devices' logs point to, in one sentence for a report. No decision rests on it."""

import re
from collections.abc import Sequence

from fencing.api import times
from fencing.api.fence import NodeFence
from fencing.api.records import Evidence, LogRead, Symptoms

_CRASH = re.compile(r"critical stop|kernel panic", re.I)
_POWER_LOSS = re.compile(r"\b(AC|input)\b.*\blost\b", re.I)
_WATCHDOG = re.compile(r"watchdog.*(reset|power|expired)", re.I)
_OUR_DOING = ("PoweringOff", "Interrupting", "Revoking")


def of_fence(fence: NodeFence) -> str:
    """Empty if nothing was recorded, as by release 1."""
    status = fence.status
    ours = {each.name: times.parse(each.time) or 0.0 for each in reversed(status.steps) if each.name in _OUR_DOING}

    def is_ours(event: Evidence) -> bool:
        """A PDU's Off logs a loss of power, and an NMI a crash. A log's times may be a second early."""
        patterns = zip(_OUR_DOING, (_POWER_LOSS, _CRASH, _WATCHDOG), strict=True)
        began = next((ours.get(step) for step, pattern in patterns if pattern.search(event.message)), None)
        return began is not None and (times.parse(event.time) or began) >= began - 1.0

    if status.crash and status.crash.noticed and not (status.crash.interrupted or status.crash.void):
        return "Its kernel crashed: its crash kernel sent word."
    return likely_cause(status.symptoms, [each for each in status.evidence if not is_ours(each)], status.logs_read)


def likely_cause(seen: Symptoms | None, events: Sequence[Evidence], reads: Sequence[LogRead]) -> str:
    def logged(pattern: re.Pattern[str]) -> str:
        return next((f'{each.source} logged "{each.message}".' for each in events if pattern.search(each.message)), "")

    answered = seen is not None and "Answered" in (seen.agent, seen.kernel)
    if crash := logged(_CRASH):
        return f"Its kernel crashed: {crash}"
    # A machine with two supplies logs the loss of one, and runs on.
    if (loss := logged(_POWER_LOSS)) and not (seen and seen.power == "On"):
        return f"It lost its power: {loss}"
    if seen and seen.power == "Off":
        return "It lost its power, or someone switched it off: it read Off before we had sent it any command."
    if seen and answered and seen.heartbeat_late:
        return "Its kubelet hung, or could not reach the API server: its heartbeat stopped, but the machine answered."
    if seen and not answered and "Silent" in (seen.agent, seen.kernel):
        silent = "nothing on it answered" + (", though its power was on" if seen.power else "")
        # A log with a remark, such as that it is full, may lack the entry of a crash.
        if any(each.result == "Read" and not each.message for each in reads):
            return f"It was cut off from the network, or it froze: {silent}, and no crash was logged."
        return f"Unknown: {silent}, and no event log tells whether the network or the machine failed."
    if reset := logged(_WATCHDOG):
        return f"Its watchdog was not fed: {reset}"
    if seen and seen.heartbeat_late:
        return "Unknown: its heartbeat stopped, and we saw nothing more."
    if seen and seen.conditions:
        return f"It had {', '.join(f'{each.type}={each.status}' for each in seen.conditions)}."
    return "We had seen nothing wrong with it." if seen else ""
