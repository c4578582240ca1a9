"""Breaks each safety rule's code in turn, in memory, and shows that the seeds notice."""

import argparse
import ast
import inspect
import os
import sys
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from multiprocessing import Pool
from types import CodeType
from typing import NamedTuple

from fencing.agent.feeder import Feeder
from fencing.api.agent_lease import AgentLease
from fencing.controller.core.fence import admission, proof, release, triage
from fencing.controller.core.health import devices
from fencing.controller.core.methods import context, watchdog
from fencing.controller.core.methods.power import levels as power_levels
from fencing.controller.core.methods.power import restore
from fencing.controller.core.planned import marking, task
from fencing.controller.core.policy import intent, limits, lock, marks, triggers
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.memory import DeviceState
from simulation import seeds
from simulation.model.controller import NO_CRASH


class Mutant(NamedTuple):
    """`old` and `new` are matched against the function as `ast.unparse` writes it, so its layout does not matter."""

    rule: str
    name: str
    function: Callable[..., object]
    old: str
    new: str


MUTANTS = (
    Mutant(
        "1",
        "an accepted Off is proof",
        DeviceState.take,
        "self.busy = False",
        "self.busy = False\n"
        "    outcome = Outcome(Power.OFF, outcome.uuid) if outcome.sent and step.operation == 'off' else outcome\n"
        "    off = outcome.power is Power.OFF",
    ),
    Mutant("1", "one outlet of two is proof", devices.levels_of, "list(members)", "list(members)[:1]"),
    Mutant(
        "1",
        "someone's FencingComplete is proof",
        proof.seek,
        "case.spec.confirmed_off",
        "case.spec.confirmed_off or node.holds(keys.COMPLETE)",
    ),
    Mutant(
        "1", "a proof is never void", proof.void_if_alive, "not heartbeats.renewed_after(progress.proof_held)", "True"
    ),
    Mutant("1", "the watchdog's deadline is too short", AgentLease.wait, "3 * self.watchdog_timeout + 2", "-4"),
    Mutant("1", "no witness need acknowledge", AgentLease.enough, "not listed or", "True or"),
    Mutant("1", "the agent feeds without proof", Feeder._has_proof, "self._clock() < order.until", "True"),
    Mutant(
        "1",
        "pods with no grace period are not held",
        watchdog._hold_pods,
        "termination_grace_period_seconds == 0",
        "termination_grace_period_seconds < 0",
    ),
    Mutant("1", "a new boot's pods are deleted unseen", release._after_reboot, "if pod.stopped", "if True"),
    Mutant("2", "On comes before the pods are gone", release.next_step, "step is None and left", "False"),
    Mutant(
        "2",
        "a machine found off is switched on",
        restore._states,
        "case.spec.rejoin and case.status.proof",
        "case.status.proof",
    ),
    Mutant("2", "the On that is owed is not paid", restore._wanted_on, "case.status.action == 'Reboot' or", ""),
    Mutant("2", "an Off that may still act is ignored", restore._settled_at, ".off_pending_until", ".on_pending_until"),
    Mutant("3", "Off is sent before it is stored", proof._cut, "(unstored := ", "False and (unstored := "),
    Mutant("3", "a new leader does not read the power", release._if_still_off, "proof.kind != 'PowerOff'", "True"),
    Mutant("3", "a new leader does not wait before On", restore._settled_at, "if inherited", "if False"),
    Mutant("4", "a fence follows the node into a new boot", proof.seek, "node.boot_id != case.spec.boot_id", "False"),
    Mutant(
        "4",
        "a fence follows the name to a later Node",
        context.FenceContext.__init__,
        "fence.spec.node_uid in ('', found.uid)",
        "True",
    ),
    Mutant("4", "a withdrawn fence acts", admission.next_step, "fence.deleting or case.spec.cancel", "False"),
    Mutant("4", "a served request stays on the Node", marks._taints, "bool(marks.required) and", ""),
    Mutant("5", "a device of another UUID gives proof", devices.fault_in, "== 'Mismatch'", "== ''"),
    Mutant("5", "Off with no UUID is proof at once", power_levels.examine, "not matched or", ""),
    Mutant(
        "6",
        "silence counts while we are blind",
        ReconcileContext.seen_through,
        "self.freshness.through >= instant and self.freshness.live(self.now)",
        "self.after(instant)",
    ),
    Mutant(
        "6", "a new leader does not start the clocks again", triggers.diagnose, "since + wait, wait", "ctx.now, wait"
    ),
    Mutant("6", "an excluded node is fenced", triage.judge, "node.excluded", "False"),
    Mutant("7", "a storm holds nothing back", limits._too_many, "_storm(ctx, health) or", ""),
    Mutant("7", "maxConcurrent holds nothing back", limits._concurrency, "places < limit", "True"),
    Mutant("7", "quorum holds nothing back", limits._quorum, "2 * ready > len(members)", "True"),
    Mutant("7", "control-plane nodes take no turns", limits._too_many, "_control_plane_turn(ctx, node) or", ""),
    Mutant(
        "7",
        "the maintenance lease is not awaited",
        admission.next_step,
        "case.spec.force or lock.ours",
        "True or lock.ours",
    ),
    Mutant("7", "a node is rebooted without end", limits.is_last_allowed, ">= limit.count", "< 0"),
    Mutant("8", "the leader fences its own node", limits._own_node, "node.name != ctx.settings.node_name", "True"),
    Mutant("9", "someone's out-of-service taint is removed", marks._taints, "not (owned and", "not (True and"),
    Mutant(
        "9",
        "someone's lease is taken away",
        lock.keep,
        "renewal and (not needed)",
        "lease.spec.holder_identity and (not needed)",
    ),
    Mutant(
        "9",
        "someone's cordon is lifted",
        marking.apply,
        "keys.OWNS_CORDON in meta.annotations",
        "node.spec.unschedulable",
    ),
    Mutant(
        "planned",
        "a drain does not wait for the lease",
        task._lease_hold,
        "(hold := lock.held_by_another(ctx, node.name)):\n        return hold",
        "lock.held_by_another(ctx, node.name):\n        return None",
    ),
    Mutant(
        "planned",
        "hooks hold nothing back",
        task._say,
        "work.life.spec.lifecycle_hooks",
        "type(work.life.spec.lifecycle_hooks)()",
    ),
    Mutant("planned", "a drained node is fenced", intent.down_on_purpose, "if life and", "if False and"),
)


def mutated(mutant: Mutant) -> CodeType:
    source = ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(mutant.function))))
    if source.count(mutant.old) != 1:
        where = f"{mutant.function.__module__}.{mutant.function.__qualname__}"
        raise LookupError(f"{where} must hold {mutant.old!r} exactly once. Bring the mutant {mutant.name!r} up to date")
    module = compile(source.replace(mutant.old, mutant.new), f"<mutant: {mutant.name}>", "exec")
    return next(code for code in module.co_consts if isinstance(code, CodeType))


@contextmanager
def applied(mutant: Mutant, code: CodeType) -> Iterator[None]:
    original, mutant.function.__code__ = mutant.function.__code__, code
    try:
        yield
    finally:
        mutant.function.__code__ = original


def hunt(index: int, most: int) -> seeds.Result | None:
    """The first seed that fails with the mutant, and passes without it. A mutant that only raises is not caught."""
    code = mutated(MUTANTS[index])
    for seed in range(most):
        with applied(MUTANTS[index], code):
            result = seeds.run(seed)
        if result.rule not in ("", NO_CRASH) and not seeds.run(seed).rule:
            return result
    return None


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m simulation.mutants", description=__doc__)
    parser.add_argument("words", nargs="?", default="", help="only the mutants whose names hold these words")
    parser.add_argument("--most", type=int, default=20_000, help="seeds to try on each (default: %(default)s)")
    parser.add_argument("--jobs", type=int, default=os.cpu_count() or 1, help="processes (default: one for each core)")
    args = parser.parse_args(argv)
    chosen = [index for index, mutant in enumerate(MUTANTS) if args.words in mutant.name]
    if not chosen or args.jobs < 1:
        parser.error("--jobs must be 1 or more" if chosen else f"no mutant's name holds {args.words!r}")
    survivors = 0
    with Pool(args.jobs) as pool:
        for index, found in zip(chosen, pool.imap(partial(hunt, most=args.most), chosen), strict=True):
            survivors += found is None
            verdict = found.report.partition("\n")[0] if found else f"SURVIVED {args.most} seeds"
            print(f"{MUTANTS[index].rule:8}{MUTANTS[index].name:46}{verdict}", flush=True)
    print(f"The simulation caught {len(chosen) - survivors} of {len(chosen)} mutants.")
    return int(bool(survivors))


if __name__ == "__main__":
    sys.exit(main())
