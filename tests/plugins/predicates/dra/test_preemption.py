"""Preemption frees devices, holds them for the preemptor, and evicts no more than it must."""

import os
import random
from itertools import combinations, product

import pytest

from shim.cache.pod_info import NOMINATED
from shim.planner.decisions import Bind, Preempt
from shim.sandbox.devices import device, device_claim, device_slice, request
from shim.sandbox.objects import GPU, node
from tests.cluster import Cluster
from tests.planner.builders import pod_group
from tests.plugins.predicates.dra.cluster import DeviceCluster, allocated
from tests.plugins.predicates.dra.test_quota import at_most, either, fleet, own, placed, queues, used, user, why

GANG = {"scheduling.x-k8s.io/pod-group": "g"}


def running(names, where, *places, **options):
    """Pods that share one claim."""
    claim = device_claim(key := "-".join(names), request(count=len(places)))
    users = (user(name, key, nodeName=where, **options) for name in names)
    return allocated(claim, where, *(f"gpu-{i}" for i in places), users=names), *users


def evicted(cluster):
    cluster.now += 0 if cluster.state.holds else 60  # past the preemption delay
    cluster.carry_out(decisions := Cluster.plan(cluster))
    cluster.check()
    return sorted(victim.pod.name for each in decisions if isinstance(each, Preempt) for victim in each.victims)


def guaranteed(gpus):
    return {"resources": {"guaranteed": {GPU: gpus}}}


def test_the_devices_are_held_for_the_preemptor_until_the_controller_has_freed_them():
    cluster = fleet(*running("a", "n0", 0), *running("b", "n1", 0, priority=1), sizes=(1, 1))
    cluster.add(*own("urgent", priority=5))
    assert evicted(cluster) == ["a"]
    cluster.delete("a")
    cluster.add(*own("other"))
    assert (evicted(cluster), cluster.entry("urgent").status) == ([], NOMINATED)
    cluster.add(device_claim("a"))
    assert cluster.fits("other") == []
    assert placed(cluster) == {"urgent": "n0"}


def test_nobody_is_evicted_for_a_device_whose_pod_has_just_gone():
    cluster = fleet(*running("a", "n0", 0), *running("b", "n1", 0), sizes=(1, 1))
    cluster.delete("a")
    cluster.add(*own("urgent", priority=5))
    assert evicted(cluster) == []
    cluster.add(device_claim("a"))
    assert placed(cluster) == {"urgent": "n0"}


def test_a_nomination_that_is_read_after_a_restart_holds_its_devices_again():
    claim, urgent = own("urgent", priority=5)
    cluster = fleet(*running("a", "n0", 0), claim, urgent | {"status": {"nominatedNodeName": "n0"}}, sizes=(2,))
    cluster.add(device_claim("urgent", request(count=2)), *own("other"))
    cluster.patch("a", metadata={"deletionTimestamp": "2030-01-01T00:00:00Z"})
    assert (evicted(cluster), cluster.entry("other").node) == ([], "")


def test_a_preemptor_spares_the_pod_whose_claim_it_shares():
    cluster = fleet(*running("a", "n0", 0), *running("b", "n0", 1, priority=1), device_claim("more"), sizes=(2,))
    cluster.add(user("urgent", "a", "more", priority=5))
    assert evicted(cluster) == ["b"]


def test_a_device_that_many_nodes_reach_is_freed_on_another_node():
    cluster = DeviceCluster(node("n0"), node("n1"), device_slice("n0", 1, nodeName=None, allNodes=True))
    cluster.add(*running("a", "n0", 0), *own("urgent", priority=5, nodeSelector={"kubernetes.io/hostname": "n1"}))
    assert (evicted(cluster), evicted(cluster)) == (["a"], [])
    cluster.remove([cluster.entry("a")])
    assert placed(cluster) == {"urgent": "n1"}


def test_a_whole_gpu_is_freed_of_its_partitions():
    def part(name, gpu, size):
        drawn = [{"counterSet": gpu, "counters": {"memory": {"value": size}}}]
        return device(name, {"whole": size == "2"}, consumesCounters=drawn)

    sets = [{"name": gpu, "counters": {"memory": {"value": "2"}}} for gpu in "xy"]
    parts = [*(part(f"gpu-{i}", gpu, "1") for i, gpu in enumerate("xxy")), part("x", "x", "2"), part("y", "y", "2")]
    cluster = DeviceCluster(node("n0"), device_slice("n0", parts, sharedCounters=sets))
    cluster.add(*(each for i, name in enumerate("abc") for each in running(name, "n0", i)))
    cluster.add(*own("urgent", request(where='device.attributes["gpu.example.com"].whole'), priority=5))
    assert evicted(cluster) == ["c"]


@pytest.mark.parametrize(
    ("asked", "owed", "victims"),
    [
        (request(allocationMode="All"), 2, 2),
        (request(allocationMode="All"), 1, 0),
        (either(("gpu", 2), ("gpu", 1)), 1, 1),
    ],
)
def test_a_guarantee_is_judged_by_what_the_claim_would_get(asked, owed, victims):
    borrowers = *running("x", "n0", 0, queue="b"), *running("y", "n0", 1, queue="b")
    cluster = fleet(*borrowers, *own("p", asked), sizes=(2,), queues=queues(a=guaranteed(owed), b={}))
    names = evicted(cluster)
    assert len(names) == victims
    cluster.remove(map(cluster.entry, names))
    assert (len(placed(cluster)), used(cluster)) == (bool(victims), victims)


def test_cheap_pods_without_devices_do_not_hide_the_node_with_the_cheapest_victim():
    holders = (each for i in range(40) for each in running([f"v{i}"], f"n{i}", 0, priority=1 if i == 9 else 2))
    others = (user(f"c{i}", nodeName=f"n{i}") for i in range(40))
    assert evicted(fleet(*holders, *others, *own("urgent", priority=5), sizes=(1,) * 40)) == ["v9"]


def test_the_pod_in_the_way_is_named():
    cluster = fleet(*running("x", "n0", 0, queue="b", priority=9), *own("p"), sizes=(1,))
    cluster.configure(queues(a=guaranteed(1), b={}))
    assert evicted(cluster) == [] and "pod default/x has a higher priority" in why(cluster, "p")


@pytest.mark.parametrize("seed", range(int(os.environ.get("CLAIM_CASES", "45"))))
def test_the_victims_are_the_cheapest_that_brute_force_finds(seed):
    rng, mode = random.Random(seed), ("priority", "guarantee", "limit")[seed % 3]
    sizes, names = [rng.randint(2, 4) for _ in range(rng.randint(1, 3))], iter("abcdefghijklmnopqrstuvwxyz")
    held, priorities, objects = [], {}, []
    for row, size in enumerate(sizes):
        free = list(range(size))
        while free and len(priorities) < 8 and rng.random() < 0.9:
            places = [free.pop() for _ in range(min(rng.randint(1, 2), len(free)))]
            users, priority = "".join(next(names) for _ in range(rng.choice((1, 1, 2)))), rng.choice((0, 0, 1, 2, 9))
            held.append((row, len(places), set(users)))
            priorities |= dict.fromkeys(users, priority)
            objects += running(users, f"n{row}", *places, priority=priority, queue="b" if mode == "guarantee" else "a")
    wanted, members, total = rng.randint(1, 3), rng.choice((1, 1, 2)), sum(count for _, count, _ in held)
    owed, theirs, most = rng.randint(1, 6), rng.randint(0, 3), total + rng.randint(0, 2)
    settings = {
        "priority": None,
        "guarantee": queues(a=guaranteed(owed), b=guaranteed(theirs) if theirs else {}),
        "limit": queues(a=at_most({GPU: most or 1}) | {"properties": {"preemption.inside": "priority"}}),
    }

    def makes_room(victims):
        kept = [(row, count) for row, count, users in held if not users <= set(victims)]
        left = sum(count for _, count in kept)
        if mode == "limit" and left + wanted * members > (most or 1):
            return False
        if mode == "guarantee" and victims and (wanted * members > owed or left < theirs):
            return False
        free = [size - sum(count for where, count in kept if where == row) for row, size in enumerate(sizes)]
        ways = product(range(len(sizes)), repeat=members)
        return any(all(wanted * rows.count(row) <= free[row] for row in rows) for rows in ways)

    def cost(victims):
        return max((priorities[each] for each in victims), default=-1), len(victims)

    weaker = [name for name, priority in priorities.items() if priority < 5]
    lawful = [each for size in range(len(weaker) + 1) for each in combinations(weaker, size) if makes_room(each)]
    cluster = fleet(*objects, pod_group("g", members), sizes=sizes, queues=settings[mode])
    for i in range(members):
        cluster.add(*own(f"asker-{i}", request(count=wanted), priority=5, labels=GANG if members > 1 else None))
    victims = evicted(cluster)
    assert cost(victims) == min(map(cost, lawful), default=cost(()))
    if victims:
        assert makes_room(victims) and evicted(cluster) == []
        cluster.remove(map(cluster.entry, victims))
        assert sum(isinstance(each, Bind) for each in Cluster.plan(cluster)) == members
