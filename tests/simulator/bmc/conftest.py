import gc

import pytest

from tests.support.bmc_clients import CLIENTS


@pytest.fixture(autouse=True)
def nothing_escapes_to_the_loop(caplog):
    yield
    gc.collect(0)
    assert [record.getMessage() for record in caplog.get_records("call") if record.name == "asyncio"] == []


@pytest.fixture
def machine(bmc_simulator):
    return bmc_simulator.add("worker-1", protocols=tuple(CLIENTS))


@pytest.fixture(params=CLIENTS)
def protocol(request):
    return request.param


@pytest.fixture
def connect():
    """Makes clients that have not logged in yet, and closes them."""
    clients = []

    def make(machine, protocol):
        clients.append(CLIENTS[protocol](machine))
        return clients[-1]

    yield make
    for client in clients:
        client.close()


@pytest.fixture
def client(connect, machine, protocol):
    return connect(machine, protocol).login()
