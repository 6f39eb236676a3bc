import pytest

from shim.service.web import throttle
from tests.kube.running import pytest_pyfunc_call  # noqa: F401
from tests.service.web import sample_cluster
from tests.service.web.server import client_for
from tests.simulation import Simulation


@pytest.fixture(autouse=True)
def _no_limit_on_a_slow_machine(monkeypatch):
    monkeypatch.setattr(throttle, "BURST_SECONDS", 1000.0)


@pytest.fixture
def busy():
    cluster = Simulation(*sample_cluster.nodes(), *sample_cluster.fitting(), queues=sample_cluster.QUEUES)
    cluster.run()
    cluster.add(*sample_cluster.waiting())
    cluster.run()
    return cluster


@pytest.fixture
def client(busy):
    return client_for(busy)
