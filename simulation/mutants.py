"""Breaks the code of each safety rule in turn, in memory, and shows that the seeds notice.

The product marks that code with `@upholds(NAME)`. A mutant names one such function and stands in for it, so renaming
or rewriting the function leaves the mutant as it is.
"""

import argparse
import copy
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from multiprocessing import Pool
from types import FunctionType
from typing import Any, NamedTuple

from msgspec.structs import replace

from fencing.api import keys, locks
from fencing.api.objects import Node
from fencing.api.safety import GUARDS
from fencing.controller.core.methods.method import Attempt
from fencing.controller.core.runtime import steps
from fencing.controller.core.runtime.memory import NEVER
from fencing.controller.core.runtime.result import Result
from fencing_drivers import Outcome, Power
from simulation import plan, seeds
from simulation.model.api import with_meta
from simulation.model.clock import BUSY_LOOP
from simulation.model.controller import NO_CRASH

Real = Callable[..., Any]
_LAST_SEED = 1_000_000


class Mutant(NamedTuple):
    guard: str
    name: str
    stand_in: Real  # takes the real function, and then its arguments
    needs: str = ""  # the `Plan.traits` of the seeds that are worth trying, joined by " + "


def _always(value: object) -> Real:
    return lambda real, *arguments: value


def _result(change: Real) -> Real:
    return lambda real, *arguments: change(real(*arguments))


def _argument(index: int, change: Real) -> Real:
    return lambda real, *given, **named: real(*given[:index], change(given[index]), *given[index + 1 :], **named)


def _with_spec(fence: Any, **changes: Any) -> Any:
    changed = copy.copy(fence)
    changed.spec = replace(fence.spec, **changes)
    return changed


def _annotated(node: Node, key: str, wanted: bool) -> Node:
    return with_meta(node, annotations={**node.metadata.annotations, key: "true"}) if wanted else node


def _accepted_is_off(real: Real, state: Any, step: steps.Operate, outcome: Outcome, *times: float) -> None:
    real(state, step, Outcome(Power.OFF, outcome.uuid) if outcome.sent and step.operation == "off" else outcome, *times)


def _one_reading_settles_all(real: Real, state: Any, step: steps.Operate, outcome: Outcome, *times: float) -> None:
    real(state, step, outcome, *times)
    if outcome.power is Power.OFF:
        state.off_pending_until = NEVER


def _complete_is_proof(real: Real, method: Any, fence: Any, node: Node) -> Any:
    return real(method, _with_spec(fence, confirmed_off=True) if node.holds(keys.COMPLETE) else fence, node)


def _taint_at_once(real: Real, fence: Any, since: float) -> Any:
    step = real(fence, since)
    fence.progress.may_evict |= isinstance(step, steps.SetPodFinalizer)
    return None if isinstance(step, steps.SetPodFinalizer) else step


def _stopped(pod: Any) -> Any:
    return replace(pod, status=replace(pod.status, phase="Failed"))


def _all_stopped(pods: list[Any]) -> list[Any]:
    return list(map(_stopped, pods))


def _releasing(fence: Any) -> Any:
    changed = copy.copy(fence)
    changed.status = replace(fence.status, release="OutOfService")
    return changed


def _off_unstored(real: Real, method: Any, fence: Any, node: Node, live: Any) -> Any:
    attempt = real(method, fence, node, live)
    unstored = isinstance(attempt.result.step, steps.UpdateStatus)
    return Attempt(Result(*(fence.machine.operate(device, "off") for device in live))) if unstored else attempt


def _only_if_inherited(wanted: bool) -> Real:
    def settled_at(real: Real, fence: Any, device: Any) -> Any:
        return real(fence, device) if (fence.resource.uid in fence.ctx.memory.switched_before) == wanted else NEVER

    return settled_at


def _on_this_boot(fence: Any) -> Any:
    return _with_spec(fence, boot_id=fence.node.boot_id) if fence.node else fence


def _any_node_of_its_name(real: Real, fence: Any, *arguments: Any) -> None:
    real(fence, *arguments)
    if fence.later_node:
        fence.node, fence.later_node, fence.health = fence.later_node, None, fence.ctx.memory.health.get(fence.name)


def _request_stays(real: Real, ctx: Any, node: Node, marks: Any) -> Any:
    asking = tuple(taint for taint in node.spec.taints if taint.key == keys.REQUIRED_TAINT and not taint.value)
    step = real(ctx, node, marks)
    taints = step and (*step.taints, *(taint for taint in asking if taint not in step.taints))
    return step and (None if taints == node.spec.taints else replace(step, taints=taints))


def _any_lease_is_ours(real: Real, ctx: Any, node: Node, needed: bool) -> Any:
    lease = ctx.cache.leases.get(locks.key_of(node.name))
    held = lease and lease.spec.holder_identity and not needed
    return steps.Update(locks.released(lease)) if held else real(ctx, node, needed)


def _silent_all_along(real: Real, ctx: Any, node: Node, health: Any, silence: Any, wait: float) -> Any:
    return real(ctx, node, health, replace(silence, since=NEVER, probed_since=NEVER), wait)


def _unanswered_count(real: Real, ctx: Any, node: Node) -> Any:
    return ctx.memory.policy_health[ctx.memory.health[node.name].policy.name].unanswered


def _waits_run_on(real: Real, ctx: Any, node: Node, health: Any) -> Any:
    restarted, result = health.restarted, real(ctx, node, health)
    health.restarted = restarted
    return result


def _without_hooks(work: Any) -> Any:
    spec = work.life.spec
    return work._replace(life=replace(work.life, spec=replace(spec, lifecycle_hooks=type(spec.lifecycle_hooks)())))


def _any_answer_blocks(real: Real, fence: Any, block: Any) -> Any:
    why = real(fence, block)
    return None if why and why.reason == "BlockFailed" else why


def _old_result_unblocks(real: Real, found: Any, block: Any) -> bool:
    return bool(found and found.spec.fence_state == "Unfenced" and found.status.result == "Succeeded")


def _newest_address_only(real: Real, addresses: Any, node: Node, classes: Any) -> Any:
    record = real(addresses, node, classes)
    return replace(record, cidrs=record.cidrs | addresses.reports.get(node.name, {}))


def _every_volume_is_freed(real: Real, fence: Any, node: Node, pods: Any) -> Any:
    return steps.SetVolumesInUse(node, ()) if node.status.volumes_in_use else None


def _lifted_on_a_heartbeat(real: Real, ctx: Any, fence: Any) -> Any:
    return real(ctx, fence) or "it is back" * (ctx.now - ctx.heartbeats(fence.spec.node_name).seen < 1)


def _notice_outlives_its_boot(real: Real, crashes: Any) -> Any:
    if crashes._notebook.memory.crash_notice:
        crashes._notebook.note(crash_boot=crashes._boot_id)
    return real(crashes)


MUTANTS = (
    Mutant("1: only a reading is Off", "an accepted Off is proof", _accepted_is_off, "device: deaf"),
    Mutant(
        "1: a level is all its devices",
        "one outlet of two is proof",
        _result(lambda levels: {number: level[:1] for number, level in levels.items()}),
        "wiring=pdus",
    ),
    Mutant(
        "1: only an admin's word confirms",
        "someone's FencingComplete is proof",
        _complete_is_proof,
        "someone writes fencing complete",
    ),
    Mutant("1: void if alive", "a proof is never void", _result(lambda step: None), "admin confirms"),
    Mutant(
        "1: the watchdog's deadline",
        "the deadline is too short",
        lambda real, agent: agent.isolation_timeout - 4,
        "machine hangs for good + wiring=none",
    ),
    Mutant("1: acknowledgements", "no witness need acknowledge", _always(True), "network splits + wiring=none"),
    Mutant(
        "1: a suspended Lease is no proof",
        "a read of a suspended Lease is proof",
        _argument(1, lambda lease: replace(lease, suspended=False)),
        "node is heard just before its fence + wiring=none + machine_silent=20s",
    ),
    Mutant(
        "1: the age of the last vouch",
        "a witness overstates its last vouch's age",
        _always(3600.0),
        "node is heard just before its fence + wiring=none + machine_silent=20s + witnesses=2",
    ),
    Mutant(
        "1: the wait runs from the suspension",
        "the wait needs no suspension",
        _always(NEVER),
        "node is heard just before its fence + wiring=none + machine_silent=20s",
    ),
    Mutant(
        "1: suspend only an agent that knows how", "any agent is suspended", _always(True), "machine hangs for good"
    ),
    Mutant(
        "6: a live agent lifts its suspension",
        "an agent leaves its suspension",
        _always(None),
        "node is heard just before its fence",
    ),
    Mutant("1: feed only with leave", "the agent feeds without leave", _always(True), "network splits + wiring=none"),
    Mutant("1: hold abrupt pods", "pods with no grace period are not held", _taint_at_once, "agents + wiring=none"),
    Mutant(
        "1: only stopped pods after a boot",
        "a new boot's pods are deleted unseen",
        _argument(1, _all_stopped),
        "kernel hangs while kubernetes stalls + wiring=none",
    ),
    Mutant(
        "1: only a stopped host's Lease",
        "a leader's Lease is freed with no proof",
        _always(True),
        "expire_leader_leases=True",
    ),
    Mutant(
        "2: pods go before the On", "On comes before the pods are gone", _result(lambda found: found._replace(left=[]))
    ),
    Mutant(
        "2: only an ended pod may linger",
        "a deleted pod that has not ended lets the On go",
        _argument(0, _stopped),
        "finalizer holds pods",
    ),
    Mutant(
        "1: release None leaves the pods",
        "pods are released under release: None",
        _argument(0, _releasing),
        "release=None",
    ),
    Mutant("3: the taint before the On", "On comes before the taint is stored", _always(False), "webhook is down"),
    Mutant(
        "2: found off is left off",
        "a machine found off is switched on",
        _argument(0, partial(_with_spec, rejoin=True)),
        "power fails",
    ),
    Mutant(
        "2: an On is owed", "the On that is owed is not paid", lambda real, fence: fence.spec.rejoin and real(fence)
    ),
    Mutant(
        "2: Offs settle first",
        "an Off that may still act is ignored",
        _only_if_inherited(True),
        "leader crashes + device: laggy",
    ),
    Mutant("2: Offs settle first", "a new leader does not wait before On", _only_if_inherited(False), "device: laggy"),
    Mutant("3: store before the Off", "Off is sent before it is stored", _off_unstored),
    Mutant(
        "3: recheck before each step",
        "a new leader does not read the power",
        lambda *given: Result(given[-1]),
        "leader stops",
    ),
    Mutant("4: one boot", "a fence follows the node into a new boot", _argument(0, _on_this_boot), "machine reboots"),
    Mutant(
        "4: one Node",
        "a fence follows the name to a later Node",
        _any_node_of_its_name,
        "node is made again between leaders",
    ),
    Mutant(
        "4: withdrawal", "a withdrawn fence acts", _argument(0, partial(_with_spec, cancel=False)), "admin withdraws"
    ),
    Mutant("9: our taints", "a served request stays on the Node", _request_stays, "admin asks by taint"),
    Mutant(
        "5: identity",
        "another UUID gives proof",
        _result(lambda found: found.replace("Mismatch", "Unknown")),
        "device leads to a machine that is off + wiring=bmc",
    ),
    Mutant(
        "5: identity",
        "no UUID is as good as a match",
        _result(lambda found: found.replace("Unknown", "Match")),
        "device: says off + wiring=anonymous bmc",
    ),
    Mutant(
        "5: a kubelet chooses no address", "any annotation is filled in", _always(True), "kubelet edits its address"
    ),
    Mutant(
        "5: another value is another device",
        "trust outlasts an edit of a label",
        _always(""),
        "label is mistyped + wiring=pdus",
    ),
    Mutant("5: seen On", "a device that never read On gives proof", _always(True), "label is mistyped + wiring=pdus"),
    Mutant(
        "5: shared devices", "an outlet that two nodes name is switched", _always(None), "two nodes name one device"
    ),
    Mutant("1: only a reading is Off", "one Off reading settles every Off", _one_reading_settles_all, "device: laggy"),
    Mutant(
        "6: live watch",
        "silence counts while we are blind",
        lambda real, ctx, instant: ctx.now >= instant,
        "api is down",
    ),
    Mutant(
        "6: whole waits",
        "a new leader does not start the clocks again",
        _result(lambda found: found and found._replace(due=found.due or found.reason == "BadCondition")),
        "leader crashes",
    ),
    Mutant(
        "6: a standby's watch",
        "a standby trusts a lagging watch",
        lambda real, me, renewed, now: real(me, now, now),
        "lagging standby takes over",
    ),
    Mutant(
        "6: unbroken probes",
        "silence needs no probes while we are blind",
        _silent_all_along,
        "machine hangs for good + machine_silent=20s",
    ),
    Mutant(
        "6: the storm count reaches back",
        "a storm that began unseen is missed",
        _always(False),
        "storm begins in an outage + machine_silent=20s + max_unhealthy=49%",
    ),
    Mutant(
        "7: whose storm",
        "agents that answer end every storm",
        _unanswered_count,
        "every kubelet hangs + max_unhealthy=49%",
    ),
    Mutant("6: exclusion", "an excluded node is fenced", _argument(1, partial(with_meta, labels={})), "admin excludes"),
    Mutant("7: storm", "a storm holds nothing back", _always(None), "admin asks for every node"),
    Mutant("7: concurrency", "maxConcurrent holds nothing back", _always(None), "admin asks for every node"),
    Mutant("7: quorum", "quorum holds nothing back", _always(None), "control plane"),
    Mutant(
        "7: control-plane turns",
        "control-plane nodes take no turns",
        _always(None),
        "control plane + admin asks for every node + nodes=5",
    ),
    Mutant(
        "7: maintenance lease", "the maintenance lease is not awaited", _always(True), "another tool takes the lease"
    ),
    Mutant("7: repeats", "a node is rebooted without end", _always(False), "node fails again after its reboot"),
    Mutant("8: own node", "the leader fences its own node", _always(None)),
    Mutant(
        "9: our out-of-service taint",
        "someone's out-of-service taint is removed",
        lambda real, node: next((taint for taint in node.spec.taints if taint.key == keys.OUT_OF_SERVICE), None),
        "admin taints",
    ),
    Mutant("9: our leases", "someone's lease is taken away", _any_lease_is_ours, "another tool takes the lease"),
    Mutant(
        "9: our cordons",
        "someone's cordon is lifted",
        _argument(0, lambda node: _annotated(node, keys.OWNS_CORDON, node.spec.unschedulable)),
        "admin cordons",
    ),
    Mutant(
        "election: a term runs out",
        "a leader trusts its term for ever",
        lambda real, me, term, now: real(me, term, NEVER),
        "leader pauses",
    ),
    Mutant("election: a restore", "the Lease's version outlives a restore", _always(None), "etcd is restored"),
    Mutant("1: only a success blocks", "storage: a missing result is proof", _always(None), "storage driver is silent"),
    Mutant("1: only a success blocks", "storage: a failed result is proof", _any_answer_blocks, "storage driver fails"),
    Mutant(
        "1: every address of the boot",
        "storage: an older address stays open",
        _newest_address_only,
        "storage address changes",
    ),
    Mutant("1: no rival unfence", "storage: an old unfence is ignored", _always(""), "an old unfence is left behind"),
    Mutant(
        "1: only covered pods",
        "storage: every pod moves",
        _result(lambda found: found._replace(why_not="")),
        "storage + wiring=none",
    ),
    Mutant(
        "1: free only moved volumes", "storage: every volume is freed", _every_volume_is_freed, "storage + wiring=none"
    ),
    Mutant(
        "1: lift only after the boot",
        "storage: a heartbeat lifts the block",
        _lifted_on_a_heartbeat,
        "storage + wiring=none",
    ),
    Mutant(
        "2: only a success unblocks",
        "storage: a stale result unblocks",
        _old_result_unblocks,
        "storage results go stale",
    ),
    Mutant(
        "2: unblock before the rejoin", "storage: a blocked node rejoins", lambda real, *given, patient: None, "storage"
    ),
    Mutant("5: no shared address", "storage: a shared address is blocked", _always(""), "storage address is shared"),
    Mutant(
        "7: a block obeys the limits",
        "storage: a block skips the limits",
        lambda real, method, *given: method._store(*given),
        "two nodes lose power",
    ),
    Mutant(
        "1: a notice for each boot",
        "a crash notice outlives its boot",
        _notice_outlives_its_boot,
        "old notice is replayed + agents",
    ),
    Mutant(
        "1: the notice of this boot",
        "any crash notice is proof",
        _always(True),
        "witness reports a forged notice + agents",
    ),
    Mutant(
        "1: the taint before a crash kernel's proof",
        "a crash notice is proof with no taint",
        _always(None),
        "kernel panics + agents",
    ),
    Mutant(
        "2: the Off waits for a notice", "the Off waits for no crash notice", _always(NEVER), "kernel panics + agents"
    ),
    Mutant(
        "2: the Off waits for the dump", "the Off cuts a crash dump short", _always(NEVER), "kernel panics + agents"
    ),
    Mutant(
        "2: one NMI",
        "a new leader repeats the crash NMI",
        _always(True),
        "leader changes after the nmi + agents + wiring=bmc",
    ),
    Mutant("3: store before the NMI", "the crash NMI is sent before it is stored", _always(None), "crash + agents"),
    Mutant(
        "planned: lease",
        "a drain does not wait for the lease",
        _argument(2, lambda hold: None),
        "rolls + another tool takes the lease",
    ),
    Mutant("pause: no fence starts", "a pause holds no fence back", _always(None), "node fails in a pause"),
    Mutant("pause: agents disarm", "agents stay armed in a pause", _always(""), "agents are paused"),
    Mutant("pause: Disarmed", "a pause is called Disarmed at once", _always(False), "agents are paused"),
    Mutant("pause: waits restart", "the waits run on through a pause", _waits_run_on, "node fails in a pause"),
    Mutant("planned: volumes", "a retirement does not wait for a detach", _always(([], Result())), "node retires"),
    Mutant("planned: hooks", "hooks hold nothing back", _argument(1, _without_hooks), "node retires"),
    Mutant(
        "planned: maxUnavailable", "a roll takes every node at once", lambda real, *given: (given[3], None), "rolls"
    ),
    Mutant(
        "planned: quorum and our own node",
        "a reboot heeds no quorum and no own node",
        _always(None),
        "rolls + control plane",
    ),
    Mutant(
        "7: planned work counts against quorum",
        "a node that shuts down still counts as up",
        _always(False),
        "every node gets its own reboot + control plane",
    ),
    Mutant(
        "planned: only drained nodes go down",
        "a shutdown that is stored is sent come what may",
        _always(None),
        "pods return to a node that ignores its shutdown + wiring=bmc",
    ),
    Mutant(
        "planned: Offs settle first",
        "a reboot's On does not wait for its Off",
        _always(None),
        "hard off is sent again and again + wiring=bmc",
    ),
    Mutant(
        "planned: a drill's path",
        "a drill takes any path",
        lambda real, fence, method, node: method.attempt(fence, node),
        "watchdog fails its drill + wiring=bmc",
    ),
    Mutant(
        "planned: a watchdog that failed its drill",
        "a watchdog that failed its drill gives proof",
        _always(""),
        "watchdog fails its drill + wiring=none",
    ),
    Mutant(
        "planned: drills count against quorum",
        "a drill heeds no invitation to reboot",
        _always(None),
        "drill meets other work + control_plane=3",
    ),
    Mutant(
        "planned: a drill passes only if it stopped the machine",
        "any proof passes a drill",
        lambda real, fence: bool(fence.status.proof),
        "machine stops as its drill begins",
    ),
    Mutant("planned: drained nodes", "a drained node is fenced", _always(None), "drained node stays down"),
)


def _redirect(*arguments: Any, _to: Real = print, **named: Any) -> Any:
    return _to(*arguments, **named)


@contextmanager
def applied(mutant: Mutant) -> Iterator[None]:
    """It swaps the function's code, so that every reference to the function meets the mutant."""
    guard: Any = GUARDS[mutant.guard]
    real = FunctionType(guard.__code__, guard.__globals__, guard.__name__, guard.__defaults__)
    real.__kwdefaults__ = guard.__kwdefaults__
    guard.__code__, guard.__kwdefaults__ = _redirect.__code__, {"_to": partial(mutant.stand_in, real)}
    try:
        yield
    finally:
        guard.__code__, guard.__kwdefaults__ = real.__code__, real.__kwdefaults__


def worth_trying(mutant: Mutant) -> Iterator[int]:
    needs = set(filter(None, mutant.needs.split(" + ")))
    return (seed for seed in range(_LAST_SEED) if needs <= plan.draw(seed).traits)


def hunt(index: int, most: int) -> tuple[int, seeds.Result | None]:
    """How many seeds it ran, and the first that fails only with the mutant. To raise or spin is not to be caught."""
    tries = 0
    for tries, seed in enumerate(islice(worth_trying(MUTANTS[index]), most), 1):
        with applied(MUTANTS[index]):
            result = seeds.run(seed)
        if result.rule not in ("", NO_CRASH, BUSY_LOOP) and not seeds.run(seed).rule:
            return tries, result
    return tries, None


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m simulation.mutants", description=__doc__)
    parser.add_argument("words", nargs="?", default="", help="only the mutants whose names hold these words")
    parser.add_argument("--most", type=int, default=2000, help="seeds to try on each (default: %(default)s)")
    parser.add_argument("--jobs", type=int, default=os.cpu_count() or 1, help="processes (default: one for each core)")
    args = parser.parse_args(argv)
    chosen = [index for index, mutant in enumerate(MUTANTS) if args.words in mutant.name]
    if not chosen or args.jobs < 1:
        parser.error("--jobs must be 1 or more" if chosen else f"no mutant's name holds {args.words!r}")
    survivors = 0
    with Pool(args.jobs) as pool:
        for index, (tries, found) in zip(chosen, pool.imap(partial(hunt, most=args.most), chosen), strict=True):
            survivors += found is None
            verdict = found.report.partition("\n")[0] if found else "SURVIVED"
            print(f"{MUTANTS[index].guard:43} {MUTANTS[index].name:48} {tries:5} tried  {verdict}", flush=True)
    print(f"The simulation caught {len(chosen) - survivors} of {len(chosen)} mutants.")
    return int(bool(survivors))


if __name__ == "__main__":
    sys.exit(main())
