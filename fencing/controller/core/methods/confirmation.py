"""Fencing on an admin's word that the machine is off, which `fencing confirm` stores as `spec.confirmedOff`."""

from msgspec.structs import replace

from fencing.api.fence import Proof
from fencing.api.objects import Node
from fencing.api.safety import upholds
from fencing.controller.core.methods.context import FenceContext
from fencing.controller.core.methods.method import Attempt, Method
from fencing.controller.core.runtime.steps import Step, Update


class Confirmation(Method):
    name = "Confirmation"
    proof_kinds = ("Confirmation",)

    def proof_at_hand(self, fence: FenceContext) -> str:
        return "on an admin's word that it is off" if fence.spec.confirmed_off else ""

    @upholds("1: only an admin's word confirms")
    def attempt(self, fence: FenceContext, node: Node) -> Attempt:
        if fence.spec.confirmed_off:
            return Attempt(proof=fence.proof("Confirmation", "An admin confirmed that the machine is off."))
        return Attempt(stalled=True)

    def retracted(self, fence: FenceContext) -> str:
        why = f"The confirmation that {fence.name} is off was taken back, or its kubelet was seen alive."
        return "" if fence.spec.confirmed_off else why

    def void(self, fence: FenceContext, proof: Proof, why: str) -> Step:
        if fence.spec.confirmed_off:
            return Update(replace(fence.resource, spec=replace(fence.spec, confirmed_off=False)))
        return fence.void(why)
