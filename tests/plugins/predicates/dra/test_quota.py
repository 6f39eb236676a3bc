"""Queues are charged for the devices that claims are given, once a claim."""

import random

import pytest
import yaml

from shim.model.quantity import CLASS_RESOURCE
from shim.sandbox.devices import claims, device, device_claim, device_class, device_slice, request
from shim.sandbox.objects import GPU, node, pod
from tests.plugins.predicates.dra.cluster import DeviceCluster, allocated, with_uid

MIG = f"{CLASS_RESOURCE}mig"


def queues(**leaves):
    children = [{"name": name, **settings} for name, settings in leaves.items()]
    root = {"name": "root", "submitacl": "*", "queues": children}
    return yaml.safe_dump({"partitions": [{"name": "default", "queues": [root]}]})


def at_most(amounts):
    return {"resources": {"max": amounts}}


def fleet(*objects, sizes=(4,), **options):
    """Node n0 is of model m0, and so on."""
    nodes = [node(f"n{i}", labels={"model": f"m{i}"}) for i in range(len(sizes))]
    slices = [device_slice(f"n{i}", size) for i, size in enumerate(sizes)]
    return DeviceCluster(device_class(extendedResourceName=GPU), *nodes, *slices, *objects, **options)


def user(name, *names, queue="a", labels=None, **spec):
    return with_uid(
        pod(name, labels={"queue": f"root.{queue}", **(labels or {})}, resourceClaims=claims(*names), **spec)
    )


def own(name, *requests, **options):
    return device_claim(name, *requests), user(name, name, **options)


def either(*ways):
    listed = [{"name": f"w{i}", "deviceClassName": of, "count": count} for i, (of, count) in enumerate(ways)]
    return {"name": "gpu", "firstAvailable": listed}


def used(cluster, queue="a", key=GPU):
    cluster.check()
    return cluster.state.quotas.usage_of(f"root.{queue}").used.get(key, 0)


def placed(cluster):
    return {each.pod.name: each.node for each in cluster.schedule()}


def why(cluster, name):
    return cluster.entry(name).pod.condition[1]


def test_claims_and_extended_resources_share_one_limit_and_a_waiting_pod_gets_what_comes_free():
    by_class = user("c", requests={f"{CLASS_RESOURCE}gpu": "1"})
    cluster = fleet(*own("a"), user("b", requests={GPU: "1"}), by_class, *own("d"), queues=queues(a=at_most({GPU: 3})))
    assert (set(placed(cluster)), used(cluster)) == ({"a", "b", "c"}, 3)
    assert f"uses 3 of at most 3 {GPU}" in why(cluster, "d")
    cluster.remove([cluster.entry("a")])
    assert (set(placed(cluster)), used(cluster)) == ({"d"}, 3)


def test_a_shared_claim_is_charged_once_and_passes_to_a_pod_that_stays():
    cluster = fleet(device_claim("c", request(count=2)), user("p", "c"), user("q", "c"))
    cluster.configure(queues(a=at_most({GPU: 2}), b={}))
    assert (set(placed(cluster)), used(cluster)) == ({"p", "q"}, 2)
    cluster.now += 1
    cluster.add(user("r", "c", queue="b"))
    assert (set(placed(cluster)), used(cluster), used(cluster, "b")) == ({"r"}, 2, 0)
    cluster.remove([cluster.entry("p"), cluster.entry("q")])
    assert (used(cluster), used(cluster, "b")) == (0, 2)


def test_all_is_charged_for_what_it_gets_and_goes_only_where_that_is_within_the_limit():
    everything = request(allocationMode="All")
    cluster = fleet(*own("a", everything), *own("b", everything), sizes=(8, 2, 8))
    cluster.configure(queues(a=at_most({GPU: 7})))
    assert (placed(cluster), used(cluster)) == ({"a": "n1"}, 2)
    assert "2 node(s) would give its claims more devices than its queue's limits" in why(cluster, "b")


@pytest.mark.parametrize(("most", "gpus", "migs"), [(4, 4, 0), (3, 2, 0), (1, 0, 1)])
def test_the_first_alternative_within_the_limits_is_taken(most, gpus, migs):
    asker = own("a", either(("gpu", 4), ("gpu", 2), ("mig", 1)))
    cluster = fleet(device_class("mig"), *asker, queues=queues(a=at_most({GPU: most, MIG: 1})))
    assert (placed(cluster), used(cluster), used(cluster, key=MIG)) == ({"a": "n0"}, gpus, migs)


def test_a_share_counts_as_one_device_and_admin_access_as_none():
    memory = {"memory": {"value": "8Gi", "requestPolicy": {"default": "1Gi"}}}
    shared = [device("gpu-0", allowMultipleAllocations=True, capacity=memory)]
    pods = *own("a"), *own("b"), *own("c"), *own("monitor", request(adminAccess=True))
    cluster = fleet(*pods, sizes=(shared,), queues=queues(a=at_most({GPU: 2})))
    assert (set(placed(cluster)), used(cluster)) == ({"a", "b", "monitor"}, 2)


@pytest.mark.parametrize("asked", [request(count=2), request(allocationMode="All"), either(("mig", 3), ("gpu", 2))])
def test_a_key_with_a_label_limits_claims_on_its_nodes(asked):
    limits = at_most({f"{GPU}@model=m0": 1, f"{GPU}@model=m1": 2})
    cluster = fleet(device_class("mig"), *own("a", asked), *own("b", asked), sizes=(2, 2), queues=queues(a=limits))
    assert (placed(cluster), used(cluster, key=f"{GPU}@model=m1")) == ({"a": "n1"}, 2)


def test_a_running_pod_is_charged_whenever_its_claim_and_its_class_are_seen():
    cluster = fleet(user("p", "c", nodeName="n0"), queues=queues(a={}))
    cluster.add(allocated(device_claim("c", request(of="mig", count=2)), "n0", "gpu-0", "gpu-1", users="p"))
    assert (used(cluster), used(cluster, key=MIG)) == (0, 2)
    cluster.add(device_class("mig", extendedResourceName=GPU))
    assert (used(cluster), used(cluster, key=MIG)) == (2, 0)


@pytest.mark.parametrize("seed", range(15))
def test_usage_is_the_number_of_devices_in_use_and_within_the_limit(seed):
    rng = random.Random(seed)
    kinds = request(), request(count=2), request(allocationMode="All"), either(("gpu", 3), ("gpu", 1))
    made = [device_claim(f"c{i}", rng.choice(kinds)) for i in range(8)]
    cluster, running = fleet(*made, sizes=(2, 3, 4), queues=queues(a=at_most({GPU: 5}))), list[str]()
    for step in range(20):
        cluster.add(user(f"p{step}", *(f"c{i}" for i in rng.sample(range(8), rng.choice((1, 1, 2))))))
        if running and rng.random() < 0.5:
            cluster.remove([cluster.entry(running.pop(rng.randrange(len(running))))])
        running += placed(cluster)
        assert used(cluster) == len(cluster.in_use()) <= 5
