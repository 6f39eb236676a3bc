"""One real control plane serves the whole run, and is wiped after each test."""

import signal

import pytest

from e2e import support
from e2e.support.cluster import Sandbox
from e2e.support.kubelet import Kubelet
from e2e.support.proxy import FaultProxy
from e2e.support.scheduler import Scheduler
from e2e.support.wipe import Baseline
from tests.kube.running import pytest_pyfunc_call  # noqa: F401


@pytest.fixture(scope="session")
def _control_plane():
    with Sandbox() as sandbox:
        yield sandbox, Baseline(sandbox.etcd)


@pytest.fixture
def cluster(_control_plane):
    """The sandbox, empty."""
    sandbox, baseline = _control_plane
    yield sandbox
    sandbox.stop_extras()
    baseline.restore()
    sandbox.start_apiserver()  # in case the test left it down


@pytest.fixture
def api(cluster):
    return cluster.api


@pytest.fixture
def kubelet(api):
    with Kubelet(api) as stand_in:
        yield stand_in


@pytest.fixture
def proxy(cluster):
    with FaultProxy(cluster) as fault_proxy:
        yield fault_proxy


@pytest.fixture
def scheduler(cluster, tmp_path):
    """Start `shim run` with more arguments and wait until it is ready. pytest shows its log if the test fails.

    In the end none may have logged a traceback, and the totals of those that still run must equal a recount.
    """
    started = []

    def start(*args, kubeconfig=None, env=None, wait=True, kind=Scheduler):
        process = kind(kubeconfig or cluster.kubeconfig, tmp_path / f"scheduler-{len(started)}.log", args, env)
        started.append(process)
        if wait:
            process.wait_until(process.ready)
        return process

    yield start
    try:
        for process in started:
            process.signal(signal.SIGCONT)
            assert not (process.running() and process.ready() and process.discrepancies())
            assert "Traceback" not in process.logs()
    finally:
        for process in started:
            process.kill()
            print(f"--- {process.log_path.name} ---\n{process.logs()[-20_000:]}")


@pytest.fixture
def wait_for():
    return support.wait_for


@pytest.fixture
def overcommitted():
    return support.overcommitted
