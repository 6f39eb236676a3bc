"""What the namespace `noisy` does in e2e/bench/isolation.py.

To add a load, write a function under `@load`. It gets a `Trial`, and what it does before its `yield` is not measured.
"""

import json
from collections.abc import Callable
from typing import NamedTuple

from e2e.support import wait_for
from e2e.support.proxy import Fault
from shim.model.membership import TASK_GROUP_NAME, TASK_GROUPS
from shim.model.pod import RUN_TIME_ANNOTATION
from shim.model.resources import POD_GROUPS
from shim.plugins.domains.racks.annotations import REQUIRED as REQUIRED_LEVEL
from shim.plugins.domains.racks.annotations import SLICE_LEVEL, SLICE_SIZE
from shim.plugins.gangs.coscheduling import POD_GROUP
from shim.sandbox.devices import DRIVER, claims, device, device_claim, device_slice, request
from shim.sandbox.objects import HOST, ZONE, container, manifest, node, pod

REQUIRED, PREFERRED = (f"{word}DuringSchedulingIgnoredDuringExecution" for word in ("required", "preferred"))
BLOCK, RACK = "network.topology.nvidia.com/spine", "network.topology.nvidia.com/leaf"
INDEX = "batch.kubernetes.io/job-completion-index"
FEW, MANY = 300, 5000
"""Nodes."""


class Load(NamedTuple):
    steps: Callable
    nodes: int = FEW
    devices: bool = False
    """Each node has a ResourceSlice."""
    faults: bool = False
    """The scheduler's requests go through `trial.proxy`."""


LOADS = {}


def load(function=None, **needs):
    def register(function):
        LOADS[function.__name__.replace("_", "-")] = Load(function, **needs)

    return register(function) if function else register


def fleet_node(number):
    """Racks of 32, in two blocks."""
    labels = {ZONE: f"zone-{number % 3}", BLOCK: f"block-{number // 32 % 2}", RACK: f"rack-{number // 32}"}
    return node(f"node-{number}", 32, "128Gi", labels=labels)


def fleet_slice(number):
    """No two devices are alike."""
    gpus = [device(f"gpu-{i}", {"model": "h100", "uuid": f"{number:05}-{i}"}) for i in range(8)]
    return device_slice(f"node-{number}", gpus)


def noisy(name, cpu="1m", *more, **fields):
    return pod(name, cpu, *more, namespace="noisy", **fields)


def term(selector, key=HOST, **fields):
    return {"topologyKey": key, "labelSelector": selector, **fields}


def shunning(name, terms, **fields):
    absent = ({"matchExpressions": [{"key": f"{name}-{i}", "operator": "DoesNotExist"}]} for i in range(terms))
    preferred = [{"weight": 1, "podAffinityTerm": term(each, namespaceSelector={})} for each in absent]
    return noisy(name, affinity={"podAntiAffinity": {PREFERRED: preferred}}, **fields)


def declarer(name, members, where="noisy", **group):
    groups = [{"name": "g", "minMember": members, "minResource": {"cpu": "1m"}, **group}]
    notes = {TASK_GROUP_NAME: "g", TASK_GROUPS: json.dumps(groups)}
    return pod(name, "1m", namespace=where, labels={"applicationId": name}, annotations=notes)


@load
def idle(_trial):
    yield


@load
def required_terms(trial):
    yield
    terms = [term({"matchLabels": {f"k{i}": "v"}}, "z") for i in range(9000)]
    trial.api.create(noisy("p", affinity={"podAffinity": {REQUIRED: terms}}))


@load
def spread_keys(trial):
    yield
    rule = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    rules = [term({"matchLabels": {"a": "b"}}, f"k{i}", **rule) for i in range(1100)]
    trial.api.create(noisy("p", labels={"a": "b"}, topologySpreadConstraints=rules))


@load
def preferred_terms(trial):
    trial.api.create_many(
        noisy(f"r{i}", labels={"id": f"r{i}"}, nodeName=f"node-{i % trial.nodes}") for i in range(1000)
    )
    yield
    trial.api.create(shunning("p", 1000))


@load
def running_terms(trial):
    yield
    for i in range(4):
        trial.api.create(shunning(f"p{i}", 3000, nodeName=f"node-{i}"))


@load
def job_per_node(trial):
    def member(job, number):
        others = [{"key": "job", "operator": "Exists"}, {"key": "job", "operator": "NotIn", "values": [job]}]
        affinity = {"podAntiAffinity": {REQUIRED: [term({"matchExpressions": others})]}}
        return noisy(f"{job}-{number}", labels={"job": job}, affinity=affinity)

    yield
    trial.api.create_many(member(f"j{job}", number) for job in range(500) for number in range(2))


@load
def resource_names(trial):
    yield
    for i in range(3):
        trial.api.create(noisy(f"p{i}", requests={f"x.io/r{i}-{j}": 1 for j in range(10_000)}, nodeName="node-0"))


@load
def refused_gangs(trial):
    room = {"hard": {"pods": "50"}}
    status = room | {"used": {"pods": "0"}}
    trial.api.create(manifest("v1", "ResourceQuota", "pods", namespace="noisy", spec=room, status=status))
    yield
    for i in range(50):
        trial.api.create(declarer(f"d{i}", 50_000))


@load
def huge_gang(trial):
    yield
    trial.api.create(declarer("d", 50_000))


@load
def fat_placeholders(trial):
    yield
    trial.api.create(declarer("d", 200, annotations={"x": "y" * 120_000}))


@load(faults=True)
def failing_creations(trial):
    trial.proxy.inject(500, method="POST", path="/noisy/pods$")
    trial.api.create(declarer("d", 100))
    wait_for(lambda: trial.proxy.seen("POST", "/noisy/pods$"))
    yield
    trial.place_quiet_gang()


@load(faults=True)
def failing_deletions(trial):
    trial.proxy.inject(500, method="DELETE", path="/noisy/pods/")
    trial.api.create(declarer("d", 100))
    wait_for(lambda: len(trial.api.placements("noisy")) == 100)
    trial.api.delete("Pod", "d", "noisy")
    yield
    trial.place_quiet_gang()


def _binds_that(trial, fault, **how):
    trial.proxy.inject(fault, path="/noisy/pods/.*/binding$", **how)
    yield
    for i in range(300):  # from one thread, because the proxy shares this process
        trial.api.create(noisy(f"p{i}"))


@load(faults=True)
def slow_binds(trial):
    yield from _binds_that(trial, Fault.DELAY, seconds=5)


@load(faults=True)
def failing_binds(trial):
    yield from _binds_that(trial, 500)


@load(faults=True)
def denied_binds(trial):
    yield from _binds_that(trial, 403)


@load
def unfit_burst(trial):
    yield
    trial.api.create_many(noisy(f"p{i}", 33, f"{1000 + i}Ki") for i in range(2500))


@load
def node_terms(trial):
    yield
    terms = [{"matchExpressions": [{"key": HOST, "operator": "NotIn", "values": [f"n{i}"]}]} for i in range(1000)]
    trial.api.create(noisy("p", affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}))


@load
def containers(trial):
    yield
    trial.api.create(noisy("p", containers=[container(f"c{i}", "1m") for i in range(5000)]))


@load
def waiting_names(trial):
    yield
    trial.api.create(noisy("p", requests={f"x.io/r{i}": 1 for i in range(10_000)}))


def _rack_gang(trial, notes):
    """Each member takes a whole node, and they ask for three fifths of the nodes."""
    size = trial.nodes * 3 // 5 // 8 * 8
    trial.api.create(manifest(POD_GROUPS.api_version, "PodGroup", "g", namespace="noisy", spec={"minMember": size}))
    yield
    labels = ({POD_GROUP: "g", INDEX: str(i)} for i in range(size))
    trial.api.create_many(noisy(f"p{i}", 32, labels=each, annotations=notes) for i, each in enumerate(labels))
    return size


@load(nodes=MANY)
def rack_gang(trial):
    size = yield from _rack_gang(trial, {SLICE_LEVEL: RACK, SLICE_SIZE: "8"})
    trial.await_binds(f"p{i}" for i in range(size - 1, 0, -50))


@load(nodes=MANY)
def unfit_rack_gang(trial):
    yield from _rack_gang(trial, {REQUIRED_LEVEL: BLOCK})
    trial.await_message("p0", "fit together")


@load(nodes=MANY)
def start_estimates(trial):
    def timed(name, minutes, **fields):
        return noisy(name, 31, annotations={RUN_TIME_ANNOTATION: f"{minutes}m"}, **fields)

    trial.api.create_many(timed(f"r{i}", 60 + i, nodeName=f"node-{i}") for i in range(trial.nodes))
    yield
    trial.api.create_many(timed(f"p{i}", 30 + i) for i in range(trial.nodes * 2 // 5))
    trial.await_message("p0", "in its queue")


def _claimants(trial, selectors):
    def create(number):
        trial.api.create(device_claim(f"p{number}", request(where=selectors[number]), namespace="noisy"))
        trial.api.create(noisy(f"p{number}", resourceClaims=claims(f"p{number}")))

    trial.in_parallel(create, range(len(selectors)))


@load(nodes=MANY, devices=True)
def costly_selectors(trial):
    """Each is new, reads what differs on every device, and uses up its budget."""
    ten, uuid = list(range(10)), f'device.attributes["{DRIVER}"].uuid'
    yield
    _claimants(trial, [f'{ten}.all(a, {ten}.all(b, {uuid} != "{i}"))' for i in range(8)])
    for i in range(8):
        trial.await_message(f"p{i}", "take too long", or_bind=True)  # on few nodes the budget is enough


@load(nodes=MANY, devices=True)
def many_claims(trial):
    yield
    _claimants(trial, [f'device.attributes["{DRIVER}"].model == "h100"'] * (count := trial.nodes * 2 // 5))
    trial.await_binds(f"p{i}" for i in range(count - 1, 0, -50))
