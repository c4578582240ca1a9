"""Finds the real Kubernetes programs: on PATH, or else from conda-forge, fetched once into the user's cache."""

import asyncio
import fcntl
import os
import shutil
import sys
from pathlib import Path

from fencing.errors import FencingError

_KUBERNETES = "1.34"

# Each program's package. A package has a prefix of its own, so that fetching one never disturbs another in use.
_PACKAGES = {
    "etcd": ("etcd", ""),
    "kube-apiserver": ("kubernetes-server", _KUBERNETES),
    "kube-controller-manager": ("kubernetes-server", _KUBERNETES),
    "kube-scheduler": ("kubernetes-server", _KUBERNETES),
    "kubectl": ("kubernetes-client", _KUBERNETES),
    "kubelet": ("kubernetes-node", _KUBERNETES),
    "actionlint": ("actionlint", ""),
    "helm": ("kubernetes-helm", ""),
    "kustomize": ("kustomize", ""),
}


def cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "node-fencing"


def program(name: str) -> Path:
    """The path of `name`, fetched if need be. Many processes may ask at once: one fetches, and the others wait."""
    if name not in _PACKAGES:
        raise FencingError(f"the lab cannot supply {name!r}; it knows {', '.join(_PACKAGES)}")
    if found := shutil.which(name):
        return Path(found)
    package, version = _PACKAGES[name]
    prefix = cache_directory() / (f"{package}-{version}" if version else package)
    path, complete = prefix / "bin" / name, prefix / ".complete"
    if complete.exists() and path.exists():
        return path
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with (prefix.parent / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (complete.exists() and path.exists()):
                shutil.rmtree(prefix, ignore_errors=True)
                print(f"Fetching {package} from conda-forge into {prefix.parent}, once.", file=sys.stderr)
                asyncio.run(_install(f"{package} {version}.*" if version else package, prefix))
                complete.touch()
    except Exception as error:  # rattler's errors share no base class.
        cause = " ".join(str(error).split())
        raise FencingError(
            f"could not fetch {name} from conda-forge into {prefix.parent}: {cause}. Put {name} on PATH, or try again"
        ) from None
    return path


async def _install(spec: str, prefix: Path) -> None:
    import rattler  # Slow to import, and needed only on first use.

    gateway = rattler.Gateway(cache_dir=prefix.parent / "index")
    records = await rattler.solve(
        ["conda-forge"], [spec], gateway=gateway, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, cache_dir=prefix.parent / "packages", show_progress=sys.stderr.isatty())
