"""The shipped rights are enough for the controller to follow its Secrets."""

from fencing.api import keys
from fencing.api.device import FenceDevice
from fencing_simulator.lab.manifests import secret
from tests.support.wait import wait_for


def test_a_corrected_login_is_used_without_a_restart(lab):
    login = lab.add_machine("worker-1").bmc.secret("redfish")
    lab.plane.apply(secret("worker-1-bmc", {**login, "password": "wrong"}))
    lab.start_controller()

    def ready():
        conditions = lab.client.get(FenceDevice, "worker-1-bmc").status.conditions
        return next((each.status for each in conditions if each.type == keys.DEVICE_READY), None)

    wait_for(lambda: ready() == "False", "the device to fail its check")
    lab.plane.apply(secret("worker-1-bmc", login))
    wait_for(lambda: ready() == "True", "the device to pass its check")
