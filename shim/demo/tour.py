"""Runs the demo. What it shows is read back from the API server, where the real `shim run` has written it."""

import shlex
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

import msgspec

from shim.demo import cast
from shim.model.pod import Pod, decode_pod
from shim.offline.display.numa import show_topology
from shim.offline.display.page import BAD, DIM, GOOD, NOTE, STRONG, Cell, Page, joined, styled
from shim.offline.inventory import Inventory
from shim.offline.staging import node_info
from shim.sandbox.binaries import binary
from shim.sandbox.cluster import Sandbox
from shim.sandbox.kubelet import Kubelet
from shim.sandbox.process import Process, free_port, is_listening

Show = Callable[[Page], None]


def run_tour(show: Show, keep: bool) -> None:
    binary("etcd")  # fetched, or found to be missing, before anything is promised
    page = Page()
    page.line(styled("Starting a real API server and the scheduler. The nodes are make-believe.", DIM))
    show(page)
    with Sandbox() as sandbox, Kubelet(sandbox.api):
        for each in cast.scenery():
            sandbox.api.create(each)
        port = free_port()
        command = ["run", f"--kubeconfig={sandbox.kubeconfig}", f"--listen=127.0.0.1:{port}", "--no-leader-elect"]
        scheduler = sandbox.spawn([sys.executable, "-m", "shim", *command])
        scheduler.name = "shim run"
        scheduler.wait_until(lambda: is_listening(port))
        for number, act in enumerate(cast.acts(), 1):
            show(_perform(sandbox, scheduler, number, act))
        show(_heading("The node with the GPUs", f"  shim topology {cast.NUMA_NODE}"))
        show(_topology(sandbox))
        if not keep:
            show(_heading("Next", "  shim demo --keep leaves all this up; shim dry-run asks your own cluster."))
            return
        show(_invitation(sandbox, port))
        with suppress(KeyboardInterrupt):
            while True:
                signal.pause()


def _perform(sandbox: Sandbox, scheduler: Process, number: int, act: cast.Act) -> Page:
    before = _pods(sandbox)
    keys = [decode_pod(msgspec.json.encode(sandbox.api.create(pod))).key for pod in act.pods]
    pods: dict[str, Pod] = {}

    def is_over() -> bool:
        pods.clear()
        pods.update(_pods(sandbox))
        return all(_is_settled(pods[key], act.may_wait) for key in keys)

    scheduler.wait_until(is_over)
    rows: list[tuple[Cell, Cell]] = [
        (key, styled(f"evicted from {pod.node}", NOTE)) for key, pod in before.items() if key not in pods
    ]
    rows += [(key, _fate(pods[key])) for key in keys]
    page = _heading(f"{number}. {act.title}")
    page.line(act.story)
    page.table(rows)
    return page


def _is_settled(pod: Pod, may_wait: bool) -> bool:
    return pod.phase == "Running" or (may_wait and pod.condition is not None)


def _fate(pod: Pod) -> Cell:
    if pod.node or pod.condition is None:
        return styled(f"runs on {pod.node}", GOOD)
    reason, message = pod.condition
    return joined(styled(f"waits ({reason}): ", BAD), message)


def _pods(sandbox: Sandbox) -> dict[str, Pod]:
    return {pod.key: pod for pod in (decode_pod(msgspec.json.encode(each)) for each in sandbox.api.list("Pod"))}


def _topology(sandbox: Sandbox) -> Page:
    inventory = Inventory()
    for each in (*sandbox.api.list("Node"), *sandbox.api.list("Pod")):
        inventory.add(each)
    return show_topology(node_info(inventory, cast.NUMA_NODE))


def _heading(title: str, remark: str = "") -> Page:
    page = Page()
    page.line()
    page.line(styled(title, STRONG), styled(remark, DIM))
    return page


def _invitation(sandbox: Sandbox, port: int) -> Page:
    page = _heading("The cluster stays up until Ctrl-C.")
    page.line(f"The dashboard is at http://127.0.0.1:{port}/ and in another terminal, try:")
    page.gap()
    for command in (
        f"export KUBECONFIG={shlex.quote(str(sandbox.kubeconfig))}",
        f"shim explain {cast.KEPT_OFF}",
        f"shim dry-run --add-nodes 1:{cast.NUMA_NODE}",
        "shim dry-run --drain worker-1",
        "kubectl get pods --all-namespaces -o wide",
    ):
        page.verbatim(f"  {command}")
    return page
