"""Print the FenceDevices and Secrets for an inventory or a peer's configuration. No cluster or device is contacted.

FILE is a CSV inventory (columns node, address, username, password), NetBox's CSV export of devices, OpenShift's
install-config.yaml, Metal3 BareMetalHosts or Fence Agents Remediation templates with their Secrets, or a Pacemaker CIB.
What is left out or changed is named on standard error. If anything is unclear, nothing is printed. The output holds
the passwords.
"""

import argparse
from collections.abc import Callable

from fencing.cli import options, output
from fencing.errors import FencingError

EXAMPLES = """\
  fencing import inventory.csv | kubectl apply --server-side -f -
  fencing import netbox_devices.csv --driver ipmi
  kubectl get baremetalhosts,secrets,nodes -n metal3 -o yaml | fencing import -
  fencing import cib.xml
"""
_MOST_LINES = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="up to 10 MB each; - is standard input")
    parser.add_argument(
        "--driver", choices=("ipmi", "redfish", "redfish+http", "ssh"), help="for CSV addresses that have no scheme"
    )
    options.add_namespace(parser)
    options.add_output(parser)


def run(args: argparse.Namespace) -> int:
    from fencing.inventory import checks, files, manifests
    from fencing.inventory.model import FORMATS, Findings

    findings = Findings()
    devices = checks.checked(files.devices(args.files, args.driver or "", findings), findings)
    if findings.errors:
        _report(findings.errors, output.error, _MOST_LINES)
        return 1
    _report(findings.warnings, output.warn, len(findings.warnings))
    if not devices:
        raise FencingError(f"{output.listing(args.files)}: holds no power device. {FORMATS}")
    made = manifests.objects(devices, args.namespace)
    if args.output == "json":
        output.emit("json", {"apiVersion": "v1", "kind": "List", "items": made})
    else:
        print(manifests.as_yaml(made), end="")
    return 0


def _report(findings: dict[str, dict[str, None]], say: Callable[[str], None], most: int) -> None:
    for sentence, places in list(findings.items())[:most]:
        first, *others = places
        file = first.rpartition(": ")[0] + ": "
        say(f"{output.listing([first, *(other.removeprefix(file) for other in others)], 10)}: {sentence[:600]}")
    if len(findings) > most:
        say(f"and {len(findings) - most} more")
