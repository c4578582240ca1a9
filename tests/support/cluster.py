"""Real control planes for tests: one that each worker keeps and wipes between tests, and private ones."""

import pytest


@pytest.fixture(scope="session")
def shared_control_plane():
    from fencing_simulator.lab import ControlPlane

    with ControlPlane() as plane:
        plane.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "node-fencing"}})
        from fencing.api.crds import crds

        plane.apply(*crds())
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
    from fencing_simulator.lab import ControlPlane

    with ControlPlane() as plane:
        yield plane
