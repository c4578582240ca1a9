"""Builds images with buildah, from a Debian made with debootstrap, so that no registry is needed.

Everything is kept in the user's cache. Delete its `image` folder to start afresh.
"""

import os
import shutil
import ssl
import subprocess
import sys
from pathlib import Path

from fencing_simulator.lab.programs import cache_directory

ROOT = Path(__file__).parents[1]
CACHE = cache_directory() / "image"
BUILDAH = ("buildah", "--storage-driver=vfs", f"--root={CACHE / 'storage'}", f"--runroot={CACHE / 'run'}")
BASE = "localhost/debian-base"
SUITE = "bookworm"


def run(*argv, **options):
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True, **options).stdout.strip()


def buildah(*args):
    return run(*BUILDAH, *args)


def debian():
    """A minimal Debian's files, from the mirror that this machine's apt uses."""
    path = CACHE / "debian"
    if not path.exists():
        mirrors = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
        assert mirrors, "apt knows no Debian mirror: run `apt-get update`"
        partial = fresh_directory(CACHE / "debian.partial")
        run("debootstrap", "--variant=minbase", SUITE, partial, mirrors[0])
        partial.rename(path)
    return path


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


def build(name, context=ROOT, **arguments):
    """Builds a Dockerfile on the base. pip gets this machine's index and certificate authorities, and a cache."""
    if BASE not in buildah("images", "--format", "{{.Name}}").split():
        from_files(BASE, debian())
    pip = CACHE / "pip"
    pip.mkdir(exist_ok=True)
    shutil.copy(ssl.get_default_verify_paths().cafile, pip / "ca.crt")
    settings = ["[global]", "cert = /root/.pip/ca.crt", "cache-dir = /root/.pip/cache"]
    settings += [f"index-url = {index}"] if (index := os.environ.get("PIP_INDEX_URL")) else []
    (pip / "pip.conf").write_text("\n".join(settings))
    flags = [f"--build-arg={key}={value}" for key, value in {"BASE": BASE, **arguments}.items()]
    command = [*BUILDAH, "build", "--isolation=chroot", "--pull-never", f"--volume={pip}:/root/.pip", *flags]
    subprocess.run([*command, "--tag", name, context], check=True, stdout=sys.stderr)
    buildah("rmi", "--prune")
    return name
