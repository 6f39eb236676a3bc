"""A pod with claims reserves the earliest time at which a node has its devices."""

import random

import pytest

from shim.model.pod import RUN_TIME_ANNOTATION
from shim.sandbox.devices import claims, device_claim, device_class, device_slice, request
from shim.sandbox.objects import node, pod
from tests.planner.conftest import start  # noqa: F401
from tests.plugins.predicates.dra.cluster import allocated, with_uid

CPUS, GPUS = 16, 4


def timed(name, cpu, minutes, **fields):
    return with_uid(pod(name, cpu, annotations={RUN_TIME_ANNOTATION: f"{minutes}m"}, **fields))


def earliest(running, cpu, gpus):
    """By brute force, from each node's (minutes, CPUs, GPUs)."""

    def fits(pods, at):
        staying = [each for each in pods if each[0] > at]
        return sum(each[1] for each in staying) + cpu <= CPUS and sum(each[2] for each in staying) + gpus <= GPUS

    return min(at for pods in running for at, _, _ in pods if fits(pods, at))


@pytest.mark.parametrize("seed", range(20))
def test_the_start_is_the_earliest_also_beside_nodes_without_devices(start, seed):  # noqa: F811
    draw = random.Random(seed)
    minutes, running, objects = iter(draw.sample(range(5, 3000), 200)), [], [device_class()]
    for number in range(draw.choice([0, 10])):
        objects += node(f"bare-{number}", CPUS), timed(f"on-bare-{number}", 1, next(minutes), nodeName=f"bare-{number}")
    for host in (f"n{number}" for number in range(12)):
        objects += node(host, CPUS), device_slice(host, GPUS)
        running.append([])
        free = [f"gpu-{number}" for number in range(GPUS)]
        while free:
            name, cpu, ends, count = f"{host}-{len(free)}", draw.randint(1, 4), next(minutes), draw.choice([1, 1, 2])
            taken, free = free[:count], free[count:]
            objects.append(allocated(device_claim(name, request(count=len(taken))), host, *taken, users=[name]))
            objects.append(timed(name, cpu, ends, nodeName=host, resourceClaims=claims(name)))
            running[-1].append((ends, cpu, len(taken)))
    cpu, gpus, sim = draw.choice([1, 8, 14]), draw.randint(1, GPUS), start(*objects)
    sim.add(device_claim("new", request(count=gpus)), timed("new", cpu, 60, resourceClaims=claims("new")))
    sim.run(1)
    assert round((sim.entry("new").starts_at - sim.now) / 60) == earliest(running, cpu, gpus)


def test_jobs_that_each_need_all_devices_of_a_node_get_the_nodes_in_the_order_of_their_ends(start):  # noqa: F811
    hosts, objects = [f"n{number}" for number in range(20)], [device_class()]
    for number, host in enumerate(hosts):
        objects += node(host, CPUS), device_slice(host, GPUS)
        objects.append(allocated(device_claim(host), host, "gpu-0", users=[host]))
        objects.append(timed(host, 1, 10 + number, nodeName=host, resourceClaims=claims(host)))
    sim = start(*objects)
    for team in hosts:
        claim = device_claim("all", request(count=GPUS), namespace=team)
        sim.add(claim, timed(f"for-{team}", 1, 60, namespace=team, resourceClaims=claims("all")))
        sim.run(1)
    assert {each.pod.namespace: each.node for each in sim.state.holds.values()} == {each: each for each in hosts}
    for number in range(2):  # all look again, until no look is left
        sim.add(timed(f"brief-{number}", 1, 1, nodeName="n0"))
        sim.run()
        sim.delete(f"brief-{number}")
        sim.run()
    sim.delete("n19")
    sim.add(device_claim("n19"))
    sim.run()
    assert sim.placements()["for-n0"] == "n19"
