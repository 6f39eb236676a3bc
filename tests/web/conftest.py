import pytest

from shim.service.web import throttle as pacing
from tests.kube.running import pytest_pyfunc_call  # noqa: F401
from tests.simulation import Simulation
from tests.web import scene
from tests.web.site import site_for


@pytest.fixture(autouse=True)
def _no_limit_on_a_slow_machine(monkeypatch):
    monkeypatch.setattr(pacing, "BURST_SECONDS", 1000.0)


@pytest.fixture
def busy():
    cluster = Simulation(*scene.nodes(), *scene.fitting(), queues=scene.QUEUES)
    cluster.run()
    cluster.add(*scene.waiting())
    cluster.run()
    return cluster


@pytest.fixture
def site(busy):
    return site_for(busy)
