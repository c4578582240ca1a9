"""The kernel, initramfs and disks of the virtual node."""

import hashlib
import shutil
import tempfile
from pathlib import Path

from fencing_simulator.lab import program
from machine_tests import images
from machine_tests.images import buildah, run

RECIPE = Path(__file__).parent / "guest"
GUEST, BUSYBOX = "localhost/guest", "localhost/busybox:latest"
_IMPORT = """
echo 'version = 2
disabled_plugins = ["io.containerd.grpc.v1.cri"]' >/tmp/offline.toml
containerd --config /tmp/offline.toml --log-level error &
trap 'kill $!; wait' EXIT
for archive in /archives/*; do ctr --connect-timeout 5m --namespace k8s.io images import "$archive"; done
"""


def boot_files():
    """A folder with `vmlinuz`, `initramfs` and `disk`. They are made again only when their recipe changes."""
    folder = images.CACHE / "guest"
    recipe = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(RECIPE.iterdir()))).hexdigest()
    if (folder / recipe).exists():
        return folder
    images.fresh_directory(folder)
    with images.container_of(images.build(GUEST, RECIPE, stages=())) as container:
        root = Path(buildah("mount", container))
        shutil.copy(program("kubelet"), root / "usr/local/bin")
        shutil.copy(root / "boot/vmlinuz", folder)
        initramfs = root / "boot/initramfs"
        listing = "\n".join(str(path.relative_to(initramfs)) for path in sorted(initramfs.rglob("*")))
        run("cpio", "--quiet", "-o", "-Hnewc", "-O", folder / "initramfs", cwd=initramfs, input=listing)
        shutil.copy(folder / "initramfs", root / "boot/initrd")
        _disk(root, folder / "disk")
        images.from_files(BUSYBOX, initramfs / "busybox", "/bin/busybox", '["/bin/busybox", "sleep", "1000000"]')
    (folder / recipe).touch()
    return folder


def image_disk(image, path):
    """containerd's store, with `image` and busybox in it. Unpacking them here saves the emulated machine minutes."""
    with tempfile.TemporaryDirectory(dir=images.CACHE) as work, images.container_of(GUEST) as container:
        archives, store = (images.fresh_directory(Path(work, name)) for name in ("archives", "store"))
        for number, name in enumerate((BUSYBOX, image)):
            buildah("push", "--quiet", name, f"docker-archive:{archives}/{number}.tar:{name}")
        mounts = [f"--volume={archives}:/archives", f"--volume={store}:/var/lib/containerd"]
        run(*images.RUN, "--cap-add=CAP_SYS_ADMIN,CAP_MKNOD", *mounts, container, "sh", "-ec", _IMPORT)
        _disk(store, path)
    return path


def _disk(folder, path):
    run("mke2fs", "-q", "-t", "ext4", "-d", folder, path, "4G")
