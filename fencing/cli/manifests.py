"""Print what to install: the CRDs, RBAC, the controller, the agent, and a policy that only reports.

Apply the CRDs first, since kubectl cannot apply a kind and an object of that kind in one go.
No image is published: build one from the Dockerfile, push it, and name it with --image.
"""

import argparse
import re

from fencing.cli import options
from fencing.errors import UsageError

EXAMPLES = """\
  fencing manifests --crds | kubectl apply -f -
  fencing manifests --image registry.example.com/node-fencing:0.2.0 | kubectl apply -f -
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--crds", action="store_true", help="print only the CustomResourceDefinitions")
    parser.add_argument("--image", help="the image of the controller and the agent (default: node-fencing:VERSION)")
    parser.add_argument(
        "--image-pull-secret", metavar="NAME", action="append", default=[], help="a Secret with the registry's login"
    )
    parser.add_argument("--no-agent", action="store_true", help="leave out the agent, and fence by devices alone")
    parser.add_argument("--openshift", action="store_true", help="let OpenShift pick the user ID, and admit the agent")
    parser.add_argument("--host-network", action="store_true", help="run the controller on its node's network")
    parser.add_argument("--storage-fence", action="store_true", help="grant the rights that a storageFence needs")
    options.add_namespace(parser)
    options.add_log_format(parser)
    parser.add_argument("-o", "--output", choices=("json", "yaml"), default="yaml", help="default: %(default)s")
    # kubectl's flags are accepted after every command, though this one asks no cluster.
    for flag in ("--kubeconfig", "--context"):
        parser.add_argument(flag, help=argparse.SUPPRESS)


def run(args: argparse.Namespace) -> int:
    import json

    from fencing.api.crds import crds
    from fencing.install import manifests
    from fencing.install.settings import IMAGE_PATTERN, Agent, Controller, Settings, StorageFence

    _check_namespace(args.namespace)
    image = manifests.DEFAULTS.image if args.image is None else args.image
    if not re.fullmatch(IMAGE_PATTERN, image) or "://" in image:
        raise UsageError(f"--image {image[:80]!r} is not an image's name, such as registry.example.com/fencing:1.0")
    for name in args.image_pull_secret:
        if not re.fullmatch(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?", name):
            raise UsageError(f"--image-pull-secret {name[:80]!r} is not a Secret's name")
    settings = Settings(
        image=image,
        image_pull_secrets=tuple({"name": name} for name in args.image_pull_secret),
        log_format=args.log_format,
        openshift=args.openshift,
        controller=Controller(host_network=args.host_network),
        agent=Agent(enabled=not args.no_agent),
        storage_fence=StorageFence(enabled=args.storage_fence),
    )
    items = crds() if args.crds else manifests.objects(args.namespace, settings)
    if args.output == "json":
        print(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, indent=2))
    else:
        print(manifests.to_yaml(items), end="")
    return 0


def _check_namespace(name: str) -> None:
    if name == "default" or name.startswith("kube-"):
        raise UsageError(
            f"--namespace {name} is shared, and the controller may read every Secret in its namespace: "
            "give it one of its own"
        )
