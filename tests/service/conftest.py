import pytest

from shim.kube import retry
from shim.service.dispatch import failures
from shim.service.status import refresher
from tests.kube.running import pytest_pyfunc_call  # noqa: F401
from tests.service.harness import Harness


@pytest.fixture
def harness(monkeypatch):
    monkeypatch.setattr(retry, "FIRST_DELAY", 0.001)
    monkeypatch.setattr(failures, "_FIRST_DELAY", 600)
    monkeypatch.setattr(refresher, "WALK_SECONDS", 600)  # or on a slow machine a test would see one more write
    return Harness()
