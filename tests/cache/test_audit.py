"""The audit is what every other test leans on, so it must notice damage to each part of the state."""

import pytest
from msgspec.structs import replace

from shim.cache.audit import discrepancies
from shim.sandbox.objects import container, node, pod
from tests.evaluating import EvaluatedCluster, apart, service, term

DERIVED = [
    *("pending", "holds", "leaving", "priorities", "signatures", "gangs"),
    *(f"nodes.{name}" for name in ("by_name", "names", "count", "free", "allocatable", "unscored", "ports", "_spare")),
    *(
        f"affinity.{name}"
        for name in (
            "label_groups",
            "tracked",
            "users",
            "existing_terms",
            "_groups_by_mark",
            "_queries",
            "_existing_terms",
        )
    ),
    *(f"quotas.{name}" for name in ("apps", "usage", "queues", "_tenants")),
    *("plugin_states", "listers._services"),
]


def busy_cluster():
    alone = {"labels": {"app": "web", "scheduling.x-k8s.io/pod-group": "g"}, "affinity": apart(term("web"))}
    serving = [container("main", 1, ports=[{"hostPort": 80}])]
    data = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    cluster = EvaluatedCluster(
        node("n1"),
        service("web"),
        pod("running", nodeName="n1", containers=serving, volumes=data, **alone),
        pod("nominee", 1, **alone) | {"status": {"nominatedNodeName": "n1"}},
    )
    cluster.patch("running", metadata={"deletionTimestamp": "2027-01-01T00:00:00Z"})
    return cluster


def transplanted(path, donor, state):
    damaged = owner = state.fork()
    *parts, attribute = path.split(".")
    for part in parts:
        owner, donor = getattr(owner, part), getattr(donor, part)
    setattr(owner, attribute, getattr(donor, attribute))
    return damaged


@pytest.mark.parametrize("path", DERIVED)
def test_a_part_that_missed_an_addition_or_a_removal_is_found(path):
    cluster = busy_cluster()
    busy = cluster.state
    cluster.delete("running", "nominee")
    cluster.delete("web", kind="Service")
    cluster.delete("n1", kind="Node")
    assert discrepancies(busy) == discrepancies(cluster.state) == []
    assert discrepancies(transplanted(path, cluster.state, busy))
    assert discrepancies(transplanted(path, busy, cluster.state))


def test_a_finding_names_the_place_and_both_figures():
    state = EvaluatedCluster(node("n1"), pod("a", 1, nodeName="n1")).state.fork()
    state.nodes.free.write("cpu", 0, 6000)
    assert discrepancies(state) == ["free column ('cpu', 0): kept 6000, recounted 7000"]


def test_a_bound_pod_that_is_charged_to_another_node_is_found():
    cluster = EvaluatedCluster(node("n1"), node("n2"), pod("a", 1, nodeName="n1"))
    state = cluster.state.fork()
    state.put(replace(cluster.entry("a"), node="n2"))
    assert discrepancies(state) == ["pod default/a: filed under uid-2 as bound on 'n2'"]
