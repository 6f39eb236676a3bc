"""The audit is what every other test leans on, so it must notice damage to each part of the state."""

import pytest
from msgspec.structs import replace

from shim.cache.audit import discrepancies
from shim.cache.copy_on_write import Forkable
from shim.cache.pod_info import Vacancy
from shim.cache.state import State
from shim.cache.vacancies import vacancy_like
from shim.sandbox.devices import claims, device_claim
from shim.sandbox.objects import container, node, pod
from tests.evaluating import EvaluatedCluster, apart, service, term
from tests.planner.builders import budget
from tests.queues.files import file, queue

NOT_DERIVED = {
    *(
        "extensions",
        "ownership",
        "touched",
        "pods",
        "foreign_pending",
        "history",
        "quotas.config",
        "quotas.flavor_keys",
    ),
    *(f"listers.{name}" for name in ("namespaces", "priority_classes", "budgets", "services", "controllers")),
    *("listers._objects", "listers._generations", "quotas.grace", "listers._resource_quotas"),
    *("succeeded", "keeps_vacancies"),
    *("nodes.size", "nodes.layout", "nodes.generations", "quotas.layout", "quotas.moved", "affinity.revision"),
}
"""Inputs, change counters, and a size that only grows. Any other field is tested, a new one too."""


def busy_cluster():
    alone = {"labels": {"app": "web", "scheduling.x-k8s.io/pod-group": "g"}, "affinity": apart(term("web"))}
    serving = [container("main", 1, ports=[{"hostPort": 80}])]
    listening = [container("main", ports=[{"hostPort": 1000 + number} for number in range(300)])]
    data = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    cluster = EvaluatedCluster(
        node("n1", labels={"pool": "a"}),
        service("web"),
        device_claim("gpu"),
        budget("web", 1),
        pod("running", nodeName="n1", containers=serving, volumes=data, resourceClaims=claims("gpu"), **alone),
        pod("nominee", 1, **alone) | {"status": {"nominatedNodeName": "n1"}},
        pod(
            "wordy",
            nodeName="n1",
            containers=listening,
            affinity=apart(*map(term, "abcdefghijklmnopqrst")),
        ),
        queues=file(queue("default", max={"vcore@pool=a": 9})),
    )
    cluster.patch("wordy", metadata={"ownerReferences": [{"kind": "Pod", "name": "p", "uid": "p", "controller": True}]})
    cluster.patch("running", metadata={"deletionTimestamp": "2027-01-01T00:00:00Z"})
    kept = vacancy_like(cluster.entry("nominee"), Vacancy("workload"))
    planned = cluster.state.fork()
    planned.put(kept)
    cluster.context.assume(cluster.state, planned)
    return cluster


def busy_and_emptied():
    cluster = busy_cluster()
    busy = cluster.state
    cluster.context.keep_vacancies(False)
    cluster.delete("running", "nominee", "wordy")
    cluster.delete("web", kind="Service")
    cluster.delete("web", kind="PodDisruptionBudget")
    cluster.delete("n1", kind="Node")
    return busy, cluster.state


def fields(owner, prefix=""):
    for name, value in vars(owner).items():
        if isinstance(value, Forkable):
            yield from fields(value, f"{prefix}{name}.")
        elif prefix + name not in NOT_DERIVED and not name.endswith("generation"):
            yield prefix + name


def transplanted(path, donor, state):
    damaged = owner = state.fork()
    *parts, attribute = path.split(".")
    for part in parts:
        owner, donor = getattr(owner, part), getattr(donor, part)
    setattr(owner, attribute, getattr(donor, attribute))
    return damaged


@pytest.mark.parametrize("path", list(fields(State())))
def test_a_part_that_missed_an_addition_or_a_removal_is_found(path):
    busy, emptied = busy_and_emptied()
    assert discrepancies(busy) == discrepancies(emptied) == []
    assert discrepancies(transplanted(path, emptied, busy))
    assert discrepancies(transplanted(path, busy, emptied))


def test_a_finding_names_the_place_and_both_figures():
    state = EvaluatedCluster(node("n1"), pod("a", 1, nodeName="n1")).state.fork()
    state.nodes.free.write("cpu", 0, 6000)
    assert discrepancies(state) == ["free column ('cpu', 0): kept 6000, recounted 7000"]


def test_a_bound_pod_that_is_charged_to_another_node_is_found():
    cluster = EvaluatedCluster(node("n1"), node("n2"), pod("a", 1, nodeName="n1"))
    state = cluster.state.fork()
    state.put(replace(cluster.entry("a"), node="n2"))
    assert discrepancies(state) == ["pod default/a: filed under uid-2 as bound on 'n2'"]
