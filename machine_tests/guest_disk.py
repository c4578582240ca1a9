"""The kernel, initramfs and disk of the virtual node. They are made again only when their recipe changes."""

import hashlib
import shutil
from pathlib import Path

from fencing_simulator.lab import program
from machine_tests import images
from machine_tests.images import buildah, run

RECIPE = Path(__file__).parent / "guest"
BUSYBOX = "localhost/busybox:latest"


def boot_files():
    """A folder with `vmlinuz`, `initramfs`, `disk`, and the archive of a busybox image."""
    folder = images.CACHE / "guest"
    recipe = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(RECIPE.iterdir()))).hexdigest()
    if (folder / recipe).exists():
        return folder
    images.fresh_directory(folder)
    container = buildah("from", images.build("localhost/guest", RECIPE, stages=()))
    try:
        root = Path(buildah("mount", container))
        shutil.copy(program("kubelet"), root / "usr/local/bin")
        shutil.copy(root / "boot/vmlinuz", folder)
        initramfs = root / "boot/initramfs"
        listing = "\n".join(str(path.relative_to(initramfs)) for path in sorted(initramfs.rglob("*")))
        run("cpio", "--quiet", "-o", "-Hnewc", "-O", folder / "initramfs", cwd=initramfs, input=listing)
        run("mke2fs", "-q", "-t", "ext4", "-d", root, folder / "disk", "8G")
        images.from_files(BUSYBOX, initramfs / "busybox", "/bin/busybox", '["/bin/busybox", "sleep", "1000000"]')
        archive(BUSYBOX, folder / "busybox.tar")
    finally:
        buildah("rm", container)
    (folder / recipe).touch()
    return folder


def archive(image, path):
    path.unlink(missing_ok=True)
    buildah("push", "--quiet", image, f"docker-archive:{path}:{image}")
    return path
