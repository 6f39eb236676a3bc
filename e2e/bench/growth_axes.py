"""The clusters of the growth benchmark. Each axis makes one from a size, and its work is linear in that size."""

import json
from typing import NamedTuple

from e2e.bench import workloads
from e2e.bench.race import dra
from e2e.bench.workloads import fleet
from shim.sandbox import devices
from shim.sandbox.objects import HOST, ZONE, manifest, namespace, pod
from tests.planner.builders import budget, cores, gang, queued
from tests.queues.files import queue, rule
from tests.volumes import builders as volumes

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
AXES = {}
"""By name, the function and its usual size."""


class Case(NamedTuple):
    existing: list
    waiting: list
    queues: str | None = None


def axis(usual):
    def register(make):
        AXES[make.__name__.replace("_", "-")] = make, usual
        return make

    return register


def queue_file(queues, **partition):
    root = {"name": "root", "submitacl": "*", "parent": True, "queues": list(queues)}
    return json.dumps({"partitions": [{"name": "default", "queues": [root], **partition}]})


def full(nodes, each, team=lambda node, place: "", labels=lambda node, place: None):
    """The nodes, and on each so many pods that they fill it."""
    size = f"{32_000 // each}m"
    return fleet(nodes) + [
        queued(f"running-{n}-{i}", team(n, i), size, labels=labels(n, i), nodeName=f"node-{n}")
        for n in range(nodes)
        for i in range(each)
    ]


def distinct(count, cpu, team=lambda number: "", **fields):
    return [queued(f"pod-{i:05}", team(i), cpu, memory=f"{1000 + i * 7919 % 10007}Ki", **fields) for i in range(count)]


def _apart(selector, **term):
    return {"podAntiAffinity": {REQUIRED: [{"topologyKey": HOST, "labelSelector": selector, **term}]}}


@axis(500)
def nodes(size):
    return Case(fleet(size), workloads.distinct(1000))


@axis(500)
def shapes(size):
    return Case(fleet(500), workloads.distinct(size))


@axis(500)
def waiting_too_large(size):
    return Case(full(100, 8), workloads.too_large(size))


@axis(500)
def waiting_for_room(size):
    return Case(full(100, 8), distinct(size, 4))


@axis(500)
def waiting_with_priority(size):
    """They may evict, but only one small pod."""
    return Case([*full(100, 8), pod("weak", nodeName="node-99", priority=-1)], distinct(size, 4))


@axis(500)
def waiting_for_nodes_under_a_max(size):
    queues = queue_file([queue("a", max=cores(5000))])
    return Case(full(100, 8, lambda *_: "a"), distinct(size, 4, lambda _: "a"), queues)


@axis(500)
def waiting_in_full_queues(size):
    queues = queue_file(queue(f"t{i}", guaranteed=cores(64), max=cores(160)) for i in range(20))
    existing = [*full(100, 8, lambda n, _: f"t{n % 20}"), *fleet(110)[100:]]
    return Case(existing, distinct(size, 4, lambda i: f"t{i % 20}"), queues)


@axis(500)
def waiting_beyond_guarantees(size):
    queues = queue_file(queue(f"t{i}", guaranteed=cores(64)) for i in range(20))
    return Case(full(100, 8, lambda n, _: f"t{n % 20}"), distinct(size, 4, lambda i: f"t{i % 20}"), queues)


@axis(100)
def waiting_gangs(size):
    return Case(full(100, 8), [each for i in range(size) for each in gang(f"gang-{i:04}", 4, cpu=4)])


@axis(100)
def queues(size):
    teams = queue_file(queue(f"t{i}", guaranteed=cores(1)) for i in range(size))
    return Case(fleet(500), [queued(f"pod-{i}", f"t{i % size}", "100m") for i in range(3 * size)], teams)


@axis(3)
def queue_depth(size):
    below = [queue(f"t{i}") for i in range(10)]
    for _ in range(size):
        below = [queue("d", *below, max=cores(9000))]
    pods = [queued(f"pod-{i}", f"{'d.' * size}t{i % 10}", "100m") for i in range(500)]
    return Case(fleet(500), pods, queue_file(below))


@axis(30)
def queues_that_reclaim(size):
    teams = queue_file(queue(f"t{i}", guaranteed=cores(4)) for i in range(2 * size))
    return Case(
        full(size, 8, lambda n, _: f"t{n}"), [queued(f"pod-{i}", f"t{size + i}", 4) for i in range(size)], teams
    )


@axis(300)
def applications(size):
    team = queue("a", properties={"application.sort.priority": "disabled", "application.sort.policy": "fair"})
    return Case(fleet(500), [queued(f"pod-{i}", "a", "100m", app=f"a{i}") for i in range(size)], queue_file([team]))


@axis(100)
def users(size):
    limits = [{"limit": "own", "users": [f"u{i}"], "maxresources": cores(1)} for i in range(size)]
    pods = [queued(f"pod-{i}", "a", "400m", user=f"u{i % size}") for i in range(3 * size)]
    return Case(fleet(500), pods, queue_file([queue("a", limits=limits)]))


@axis(50)
def gangs(size):
    return Case(fleet(500), [each for i in range(size) for each in gang(f"gang-{i}", 8, cpu="100m")])


@axis(400)
def gang_size(size):
    return Case(fleet(500), gang("gang", size, cpu="100m"))


@axis(50)
def size_of_a_gang_that_evicts(size):
    return Case(full(200, 8), gang("gang", size, cpu=4, priority=9))


@axis(50)
def selectors(size):
    def replica(i):
        peers = {"matchLabels": {"app": f"a{i // 5}"}}
        spread = {"topologyKey": ZONE, "labelSelector": peers, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
        rules = {"affinity": _apart(peers), "topologySpreadConstraints": [spread]}
        return pod(f"pod-{i}", "100m", labels=peers["matchLabels"], **rules)

    return Case(fleet(500), [replica(i) for i in range(5 * size)])


@axis(50)
def selectors_of_other_jobs(size):
    def member(i):
        job = f"j{i // 2}"
        others = [{"key": "job", "operator": "Exists"}, {"key": "job", "operator": "NotIn", "values": [job]}]
        return pod(f"pod-{i}", "100m", labels={"job": job}, affinity=_apart({"matchExpressions": others}))

    return Case(fleet(1000), [member(i) for i in range(2 * size)])


@axis(100)
def namespaces(size):
    made = queue_file([], placementrules=[rule("tag", "namespace", create=True)])
    pods = [pod(f"pod-{i}", "100m", namespace=f"s{i % size}") for i in range(3 * size)]
    return Case([*fleet(500), *(namespace(f"s{i}") for i in range(size))], pods, made)


@axis(200)
def selected_namespaces(size):
    def member(i):
        rules = _apart({"matchLabels": {"app": f"a{i}"}}, namespaceSelector={"matchLabels": {"tier": "x"}})
        return pod(f"pod-{i}", "100m", namespace=f"s{i}", labels={"app": f"a{i}"}, affinity=rules)

    spaces = [namespace(f"s{i}", labels={"tier": "x"}) for i in range(size)]
    return Case([*fleet(500), *spaces], [member(i) for i in range(size)])


@axis(100)
def services(size):
    fronts = [
        manifest("v1", "Service", f"s{i}", namespace="default", spec={"selector": {"app": f"a{i}"}})
        for i in range(size)
    ]
    pods = [pod(f"pod-{i}", "100m", labels={"app": f"a{i // 3}"}) for i in range(3 * size)]
    return Case([*fleet(500), *fronts], pods)


@axis(100)
def claims(size):
    return Case(*dra(fleet(200), size))


@axis(12)
def devices_of_a_node(size):
    slices = [devices.device_slice(f"node-{i}", size) for i in range(50)]
    wanted = [devices.device_claim(f"claim-{i}") for i in range(200)]
    pods = [pod(f"pod-{i}", "100m", resourceClaims=devices.claims(f"claim-{i}")) for i in range(200)]
    return Case([*fleet(50), devices.device_class(), *slices, *wanted], pods)


@axis(200)
def aligned_pods(size):
    return Case(workloads.numa_fleet(400), workloads.aligned(size))


@axis(200)
def bound_volumes(size):
    storage = [each for i in range(size) for each in volumes.bound(f"data-{i}", f"node-{i % 500}")]
    return Case([*fleet(500), *storage], [volumes.user(f"pod-{i}", f"data-{i}") for i in range(size)])


@axis(200)
def local_volumes(size):
    disks = [volumes.volume(f"disk-{i}", f"node-{i % 500}", size=10 + i % 50) for i in range(size)]
    storage = [volumes.local_class(), *disks, *(volumes.claim(f"data-{i}") for i in range(size))]
    return Case([*fleet(500), *storage], [volumes.user(f"pod-{i}", f"data-{i}") for i in range(size)])


@axis(10)
def victims_of_a_pod(size):
    return Case(full(50, size), [pod(f"pod-{i}", 30, priority=9) for i in range(20)])


@axis(30)
def victims_under_a_max(size):
    team = queue("a", max=cores(32 * size), properties={"preemption.inside": "priority"})
    existing = [*full(size, 8, lambda *_: "a"), *fleet(size + 50)[size:]]
    return Case(existing, [queued(f"pod-{i}", "a", 4, priority=9) for i in range(size)], queue_file([team]))


@axis(50)
def nodes_that_budgets_protect(size):
    existing = full(size, 16, labels=lambda _, i: {"app": f"a{i}"})
    return Case([*existing, *(budget(f"a{i}", int(i < 5)) for i in range(16))], [pod("pod", 16, priority=9)])


@axis(10)
def victims_that_a_budget_protects(size):
    existing = full(50, size, labels=lambda *_: {"app": "a"})
    return Case([*existing, budget("a", size * 8 // 10)], [pod("pod", 30, priority=9)])
