"""Tests on a real image, kernel and kubelet. They need root and take minutes, so `make test` leaves them out."""

import os
import shutil

import pytest

from machine_tests import images

_PROGRAMS = ("buildah", "debootstrap")


@pytest.fixture(scope="session")
def image():
    if os.geteuid() or not all(map(shutil.which, _PROGRAMS)):
        pytest.exit("these tests need root, and the packages in machine_tests/debian-packages.txt", 1)
    return images.build("localhost/node-fencing:test")
