"""Which of the devices that would do a claim gets: packing, and the NUMA node of its CPUs."""

import pytest

from shim.sandbox.devices import claims, device, device_claim, device_slice, request
from shim.sandbox.objects import node
from tests.numa.machines import machine
from tests.numa_hosts import host, pinned
from tests.plugins.predicates.dra.cluster import DeviceCluster, allocated
from tests.plugins.predicates.dra.test_preemption import running
from tests.plugins.predicates.dra.test_quota import either, fleet, own, placed


def test_packing_fills_the_node_with_the_fewest_devices_left():
    busy = *running("a", "n0", 0), *running("b", "n1", 0, 1, 2), *running("c", "n2", 0, 1)
    cluster = fleet(*busy, *own("p"), *own("q"), *own("r"), sizes=(4, 4, 4, 4), pack=True)
    assert placed(cluster) == {"p": "n1", "q": "n2", "r": "n2"}


def test_an_earlier_alternative_counts_for_more_than_packing():
    cluster = fleet(*running("a", "n0", 0), *own("p", either(("gpu", 2), ("gpu", 1))), sizes=(2, 8), pack=True)
    assert placed(cluster) == {"p": "n1"}


def shares(where):
    memory = {"memory": {"value": "4", "requestPolicy": {"default": "1"}}}
    return device_slice(where, [device(f"{gpu}-0", allowMultipleAllocations=True, capacity=memory) for gpu in "xy"])


def partitions(where):
    def part(gpu, number):
        return device(f"{gpu}-{number}", consumesCounters=[{"counterSet": gpu, "counters": {"memory": {"value": "1"}}}])

    sets = [{"name": gpu, "counters": {"memory": {"value": "2"}}} for gpu in "xy"]
    return device_slice(where, [part(gpu, number) for gpu in "xy" for number in range(2)], sharedCounters=sets)


@pytest.mark.parametrize(
    ("published", "held"), [(shares, {"shareID": "s", "consumedCapacity": {"memory": "1"}}), (partitions, {})]
)
def test_packing_takes_a_part_of_the_gpu_that_is_in_use(published, held):
    earlier = allocated(device_claim("earlier"), "n1", {"device": "y-0", **held})
    cluster = DeviceCluster(node("n0"), node("n1"), published("n0"), published("n1"), earlier, *own("p"), pack=True)
    assert (cluster.assume("p"), cluster.results("p")[0][0][1][0]) == ("n1", "y")


@pytest.mark.parametrize("name", ["numaNode", "resource.kubernetes.io/numaNode"])
def test_devices_come_from_the_numa_node_of_the_pods_cpus_while_it_has_any(name):
    gpus = [device(f"gpu-{i}", {name: numa}) for i, numa in enumerate((1, 1, 0, 1))]
    cluster = DeviceCluster(host(machine(4, 4, reservedCpus="0,4")), device_slice("n1", gpus))
    for pod, cpus, count, given in (("a", 2, 1, ["gpu-2"]), ("b", 3, 1, ["gpu-0"]), ("c", 1, 2, ["gpu-1", "gpu-3"])):
        cluster.add(device_claim(pod, request(count=count)), pinned(pod, cpus, resourceClaims=claims(pod)))
        cluster.assume(pod)
        assert [each for _, each in cluster.results(pod)[0]] == given
