"""Runs the demo. What it shows is read back from the API server, where the real `shim run` has written it."""

import shlex
from collections.abc import Callable

import msgspec

from shim.demo import scenario
from shim.demo.running import play_kubelet, start_scheduler, stay_up
from shim.kube.errors import ApiError
from shim.model.pod import Pod, decode_pod
from shim.model.resources import RESOURCE_CLAIMS, RESOURCE_SLICES
from shim.offline.build_scenario import node_state
from shim.offline.cluster_objects import Inventory
from shim.offline.display.numa import show_topology
from shim.offline.display.page import BAD, DIM, GOOD, NOTE, STRONG, Cell, Page, joined, styled
from shim.sandbox.binaries import binary
from shim.sandbox.cluster import Sandbox
from shim.sandbox.process import Process

Show = Callable[[Page], None]


def announce(show: Show) -> None:
    binary("etcd")  # fetched, or found to be missing, before anything is promised
    page = Page()
    page.line(styled("Starting a real API server and the scheduler. The nodes are make-believe.", DIM))
    show(page)


def run_tour(show: Show, keep: bool) -> None:
    announce(show)
    with Sandbox() as sandbox:
        for each in scenario.cluster():
            sandbox.api.create(each)
        scheduler, dashboard = start_scheduler(sandbox)
        for number, step in enumerate(scenario.steps(), 1):
            if all(_serves(sandbox, each["kind"]) for each in step.objects):  # DRA needs Kubernetes 1.34
                show(_run_step(sandbox, scheduler, number, step))
        inventory = _inventory(sandbox)
        for node in (each for each in (scenario.NUMA_NODE, scenario.DRA_NODE) if inventory.get("Node", each)):
            show(_heading("A node with GPUs", f"  shim topology {node}"))
            show(show_topology(node_state(inventory, node), node))
        if not keep:
            show(_heading("Next", "  docs/tutorial.md lets you do it yourself; shim dry-run asks your own cluster."))
            return
        show(_things_to_try(sandbox, dashboard))
        stay_up(sandbox)


def _run_step(sandbox: Sandbox, scheduler: Process, number: int, step: scenario.Step) -> Page:
    before = _pods(sandbox)
    for each in step.objects:
        sandbox.api.create(each)
    keys = [decode_pod(msgspec.json.encode(sandbox.api.create(pod))).key for pod in step.pods]

    def is_over() -> bool:
        play_kubelet(sandbox)
        pods = map(_pods(sandbox).__getitem__, keys)
        return all(pod.phase == "Running" or (step.may_wait and pod.condition) for pod in pods)

    scheduler.wait_until(is_over)
    pods = _pods(sandbox)
    rows: list[tuple[Cell, Cell]] = [
        (key, styled(f"evicted from {pod.node}", NOTE)) for key, pod in before.items() if key not in pods
    ]
    rows += [(key, _outcome(pods[key])) for key in keys]
    page = _heading(f"{number}. {step.title}")
    page.line(step.explanation)
    page.table(rows)
    return page


def _outcome(pod: Pod) -> Cell:
    if pod.node or pod.condition is None:
        return styled(f"runs on {pod.node}", GOOD)
    reason, message = pod.condition
    return joined(styled(f"waits ({reason}): ", BAD), message)


def _pods(sandbox: Sandbox) -> dict[str, Pod]:
    return {pod.key: pod for pod in (decode_pod(msgspec.json.encode(each)) for each in sandbox.api.list("Pod"))}


def _serves(sandbox: Sandbox, kind: str) -> bool:
    try:
        sandbox.api.list(kind)
    except ApiError as error:
        if error.status != 404:
            raise
        return False
    return True


def _inventory(sandbox: Sandbox) -> Inventory:
    inventory = Inventory()
    for kind in ("Node", "Pod", RESOURCE_SLICES.kind, RESOURCE_CLAIMS.kind):
        for each in sandbox.api.list(kind) if _serves(sandbox, kind) else ():
            inventory.add(each)
    return inventory


def _heading(title: str, remark: str = "") -> Page:
    page = Page()
    page.line()
    page.line(styled(title, STRONG), styled(remark, DIM))
    return page


def _things_to_try(sandbox: Sandbox, dashboard: str) -> Page:
    page = _heading("The cluster stays up until Ctrl-C.")
    page.line(f"The dashboard is at {dashboard} and in another terminal, try:")
    page.gap()
    for command in (
        f"export KUBECONFIG={shlex.quote(str(sandbox.kubeconfig))}",
        f"shim explain {scenario.KEPT_OFF}",
        f"shim dry-run --add-nodes 1:{scenario.NUMA_NODE}",
        "shim dry-run --drain worker-1",
        "kubectl get pods --all-namespaces -o wide",
    ):
        page.verbatim(f"  {command}")
    return page
