"""Builds images with buildah, from a Debian made with debootstrap, so that no registry is needed.

Everything is kept in the user's cache. Delete its `image` folder to start afresh.
"""

import contextlib
import os
import shutil
import ssl
import subprocess
import sys
from pathlib import Path

from fencing_simulator.lab.programs import cache_directory

ROOT = Path(__file__).parents[1]
CACHE = cache_directory() / "image"
BUILDAH = ("buildah", f"--root={CACHE / 'layers'}", f"--runroot={CACHE / 'locks'}")
RUN = (*BUILDAH, "run", "--isolation=chroot")
BASE = "localhost/debian-base"
SUITE = "bookworm"


def run(*argv, **options):
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True, **options).stdout.strip()


def buildah(*args):
    return run(*BUILDAH, *args)


@contextlib.contextmanager
def container_of(image):
    container = buildah("from", "--pull-never", image)
    try:
        yield container
    finally:
        buildah("rm", container)


def debian():
    """A minimal Debian's files, from the mirror that this machine's apt uses."""
    path = CACHE / "debian"
    if not path.exists():
        mirrors = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
        assert mirrors, "apt knows no Debian mirror: run `apt-get update`"
        partial = fresh_directory(CACHE / "debian.partial")
        run("debootstrap", "--variant=minbase", SUITE, partial, mirrors[0])
        slim(partial)
        partial.rename(path)
    return path


def slim(root):
    """Leaves out what Debian's slim images do, now and in later installs. An emulated machine unpacks slowly."""
    unread = [f"usr/share/{name}" for name in ("doc", "info", "locale", "man")]
    for folder in (*unread, "var/cache/apt/archives", "var/lib/apt/lists"):
        fresh_directory(root / folder)
    (root / "etc/dpkg/dpkg.cfg.d/slim").write_text("".join(f"path-exclude=/{folder}/*\n" for folder in unread))


def fresh_directory(path):
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir(parents=True)
    return path


def from_files(name, source, target="/", entrypoint="[]"):
    container = buildah("from", "scratch")
    buildah("add", "--quiet", container, source, target)
    buildah("config", "--entrypoint", entrypoint, "--env", "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin", container)
    buildah("commit", "--quiet", "--rm", container, name)
    return name


def build(name, context=ROOT, stages=("build",), **arguments):
    """Builds a Dockerfile on the base. pip gets this machine's index and certificate authorities, and a cache.

    `stages` get names of their own, so that their layers outlast the pruning and serve the next build.
    """
    if BASE not in buildah("images", "--format", "{{.Name}}").split():
        from_files(BASE, debian())
    pip = CACHE / "pip"
    pip.mkdir(exist_ok=True)
    shutil.copy(ssl.get_default_verify_paths().cafile, pip / "ca.crt")
    settings = ["[global]", "cert = /root/.pip/ca.crt", "cache-dir = /root/.pip/cache"]
    settings += [f"index-url = {index}"] if (index := os.environ.get("PIP_INDEX_URL")) else []
    (pip / "pip.conf").write_text("\n".join(settings))
    flags = [f"--build-arg={key}={value}" for key, value in {"BASE": BASE, **arguments}.items()]
    command = [*BUILDAH, "build", "--isolation=chroot", "--pull-never", "--layers", f"--volume={pip}:/root/.pip"]
    for goal in (*([f"--target={stage}", f"--tag={name}-{stage}"] for stage in stages), [f"--tag={name}"]):
        subprocess.run([*command, *flags, *goal, context], check=True, stdout=sys.stderr)
    with contextlib.suppress(subprocess.CalledProcessError):  # A run that was killed leaves an image in use.
        buildah("rmi", "--prune")
    return name
