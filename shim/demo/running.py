"""What runs in the demo's sandbox: the real `shim run`, and a stand-in for the kubelets."""

import sys
import time
from contextlib import suppress

from shim.kube.errors import ApiError, UnreachableError
from shim.sandbox.cluster import Sandbox
from shim.sandbox.kubelet import stop_pod, sync_pod
from shim.sandbox.process import Process, free_port, is_listening

_KUBELET_SECONDS = 0.25


def start_scheduler(sandbox: Sandbox) -> tuple[Process, str]:
    """The process, and the address of its dashboard."""
    port = free_port()
    flags = [f"--kubeconfig={sandbox.kubeconfig}", f"--listen=127.0.0.1:{port}", "--lease-seconds=60"]
    scheduler = sandbox.spawn([sys.executable, "-m", "shim", "run", *flags])
    scheduler.name = "shim run"
    scheduler.wait_until(lambda: is_listening(port) and bool(sandbox.api.list("Lease", "default")))
    return scheduler, f"http://127.0.0.1:{port}/"


def play_kubelet(sandbox: Sandbox) -> None:
    with suppress(ApiError, UnreachableError):  # the next round sees every pod again
        for pod in sandbox.api.list("Pod", fieldSelector="spec.nodeName!="):
            stop_pod(sandbox.api, pod)
            sync_pod(sandbox.api, pod)


def stay_up(sandbox: Sandbox) -> None:
    """Until Ctrl-C."""
    with suppress(KeyboardInterrupt):
        while True:
            play_kubelet(sandbox)
            time.sleep(_KUBELET_SECONDS)
