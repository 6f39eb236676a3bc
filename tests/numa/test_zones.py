"""Nodes that are judged by a NodeResourceTopology object."""

import json

import pytest

from shim.model.node_resource_topology import decode_zones
from shim.numa import refusal
from shim.numa.admission import Admitted, admit, aligned
from shim.numa.occupancy import free_by_numa
from shim.numa.predictions import Resident
from shim.numa.refusal import Refused
from shim.numa.zones import zone_occupancy
from tests.numa.machines import GPU, container, pod


def zone(number, cpus, capacity="16", **others):
    resources = [{"name": "cpu", "capacity": capacity, "allocatable": capacity, "available": cpus}]
    for name, (total, free) in others.items():
        resources.append(
            {"name": {"gpu": GPU}.get(name, name), "capacity": total, "allocatable": total, "available": free}
        )
    return {"name": f"node-{number}", "type": "Node", "resources": resources}


def zones(*listed, policy="single-numa-node", **fields):
    attributes = [{"name": "topologyManagerPolicy", "value": policy}] if policy else None
    body = {"metadata": {"name": "n1", "uid": "u1"}, "attributes": attributes, "zones": listed, **fields}
    return decode_zones(json.dumps(body).encode())


def evaluator(published, demand, *unreported):
    return admit(zone_occupancy(published, unreported), demand)


def test_the_object_is_named_after_its_node():
    published = zones(zone(0, "4"))
    assert (published.key, published.uid, published.problem) == ("n1", "u1", "")


def test_counts_are_judged_as_the_kubelet_would():
    published = zones(zone(1, "4"), zone(0, "6500m"), {"name": "socket-0", "type": "Socket"})
    assert evaluator(published, pod(cpus=8)) == Refused(
        refusal.MISALIGNED, "needs 8 CPUs in one NUMA node; free: 6 and 4"
    )
    assert evaluator(published, pod(cpus=6)).allocation.describe() == {"main": {"cpus": "", "numa": [0]}}


@pytest.mark.parametrize(("policy", "fits"), [(None, True), ("best-effort", True), ("restricted", False)])
def test_the_other_policies(policy, fits):
    assert isinstance(evaluator(zones(zone(0, "6"), zone(1, "4"), policy=policy), pod(cpus=8)), Admitted) == fits


@pytest.mark.parametrize(("old", "fits"), [("SingleNUMANodeContainerLevel", True), ("SingleNUMANodePodLevel", False)])
def test_the_older_spelling_gives_policy_and_scope(old, fits):
    published = zones(zone(0, "4"), zone(1, "4"), policy=None, topologyPolicies=[old])
    assert isinstance(evaluator(published, pod(container("a", cpus=3), container("b", cpus=3))), Admitted) == fits


def test_devices_and_memory_are_aligned_where_they_are_listed():
    published = zones(
        zone(0, "8", gpu=("2", "0"), memory=("8Gi", "8Gi")), zone(1, "8", gpu=(2, 1), memory=("8Gi", "2Gi"))
    )
    assert evaluator(published, pod(cpus=2, gpus=1, memory=2)).allocation.describe()["main"]["numa"] == [1]
    assert evaluator(published, pod(cpus=2, gpus=1, memory=3)).reason == refusal.MISALIGNED
    assert not aligned(pod(gpus=1, memory=99), zone_occupancy(zones(zone(0, "8")), []))


def test_an_exporter_that_lists_only_devices_leaves_cpus_alone():
    published = zones({"name": "node-0", "resources": [{"name": GPU, "available": "1"}]})
    assert evaluator(published, pod(cpus=64, gpus=1)).allocation.describe()["main"]["devices"] == {GPU: 1}


def test_our_recent_binds_are_subtracted_where_they_were_predicted():
    demand = pod(cpus=3)
    ours = Resident("a", demand, evaluator(zones(zone(0, "0"), zone(1, "4")), demand).allocation.to_annotation())
    later = zones(zone(0, "4"), zone(1, "4"))
    assert free_by_numa(zone_occupancy(later, [ours])) == {0: {"cpu": 4}, 1: {"cpu": 1}}
    assert evaluator(later, demand, ours, Resident("b", demand)).reason == refusal.MISALIGNED


@pytest.mark.parametrize(
    ("published", "cause"),
    [
        (zones(), "no zone"),
        (zones(zone(0, "many")), "not a quantity"),
        (zones(zone(0, "4"), zone(0, "4")), "listed twice"),
        (zones(zone(99, "4")), "node-99"),
        (zones(zone(0, "4", capacity="1E")), "more than 8192 CPUs"),
        (zones(zone(0, "4", memory=("9E", "1"))), "64Pi"),
        (zones(zone(0, "4"), policy="tightest"), "tightest"),
        (zones(zones=7), "zones"),
    ],
)
def test_an_unusable_object_is_refused_with_its_cause(published, cause):
    refused = zone_occupancy(published, [])
    assert refused.reason == refusal.BAD_ZONES
    assert cause in refused.detail
