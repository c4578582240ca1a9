"""Real control planes for tests: one that each worker keeps and wipes between tests, and private ones."""

import pytest

from fencing_simulator.lab import ControlPlane, Lab
from fencing_simulator.lab.install import install_resources


@pytest.fixture(scope="session")
def shared_control_plane():
    with ControlPlane() as plane:
        install_resources(plane)
        plane.checkpoint()
        yield plane


@pytest.fixture
def cluster(shared_control_plane):
    """An API server with our CRDs and namespace, and nothing else."""
    yield shared_control_plane
    shared_control_plane.reset()


@pytest.fixture
def private_cluster():
    """An empty API server for this test alone."""
    with ControlPlane() as plane:
        yield plane


@pytest.fixture
def lab(cluster):
    with Lab(cluster) as made:
        yield made


@pytest.fixture
def private_lab(private_cluster):
    with Lab(private_cluster) as made:
        yield made


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Show the logs of a lab's controllers and agents beside a failure."""
    report = yield
    if report.failed:
        for lab in {value for value in (getattr(item, "funcargs", None) or {}).values() if isinstance(value, Lab)}:
            report.sections += [(f"log of {name}", text[-20_000:]) for name, text in lab.logs().items()]
    return report
