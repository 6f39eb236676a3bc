"""Extended resources that a DeviceClass serves, beside nodes that have a device plugin."""

from collections import Counter

from shim.plugins.predicates.dra.state import choices_of
from shim.sandbox.devices import DRIVER, device, device_class, device_slice
from shim.sandbox.objects import GPU, container, node, pod
from tests.plugins.predicates.dra.cluster import DeviceCluster, claimant

SERVING = device_class("whole", extendedResourceName=GPU)


def mixed(*objects):
    plugin = node("plugin", resources={GPU: 2})
    return DeviceCluster(SERVING, plugin, node("dra"), device_slice("dra", 3), node("bare"), *objects)


def test_each_node_serves_the_resource_in_its_own_way_until_it_is_full():
    cluster = mixed(*(pod(f"p{i}", requests={GPU: 1}) for i in range(20)))
    placed = Counter((each.node, len(choices_of(each))) for each in cluster.schedule())
    assert placed == {("plugin", 0): 2, ("dra", 1): 3}
    assert cluster.explain("p9").message == f"0/3 nodes are available: 3 Insufficient {GPU}."
    cluster.check()


def test_claims_and_extended_resources_draw_on_the_same_devices():
    cluster = mixed(*claimant("a"), pod("three", requests={GPU: 3}))
    assert cluster.fits("three") == ["dra"]
    cluster.assume("a")
    assert cluster.explain("three").rejected["dra"] == ["cannot allocate all claims"]


def test_a_node_follows_its_slices_its_class_and_its_device_plugin():
    def offered():
        return cluster.state.nodes.by_name["dra"].node.allocatable.get(GPU)

    cluster = mixed()
    before = cluster.state.generation
    cluster.add(node("dra"))
    assert (offered(), cluster.state.generation) == (3, before)
    for added, count in (
        (node("dra", resources={GPU: 8}), 8),
        (node("dra", resources={GPU: 0}), 3),
        (device_slice("dra", 5), 5),
        (device_class("whole"), None),
    ):
        cluster.add(added)
        assert offered() == count
    cluster.check()


def test_the_newest_class_serves_a_name_and_each_class_its_own():
    cluster = mixed(pod("a", requests={GPU: 1}), pod("b", requests={"deviceclass.resource.kubernetes.io/gpu": 1}))
    cluster.now += 10
    cluster.add(device_class("zebra", extendedResourceName=GPU))
    for name, expected in (("a", "zebra"), ("b", "gpu")):
        cluster.assume(name, "dra")
        assert choices_of(cluster.entry(name))[0].claim.spec.alternatives()[0].device_class == expected


def test_a_shared_device_serves_as_many_pods_as_its_capacity_allows():
    memory = {"memory": {"value": "8Gi", "requestPolicy": {"default": "2Gi"}}}
    shared = device_slice("n1", [device("gpu-0", allowMultipleAllocations=True, capacity=memory)], DRIVER)
    cluster = DeviceCluster(SERVING, node("n1"), shared, *(pod(f"p{i}", requests={GPU: 1}) for i in range(6)))
    cluster.schedule()
    assert cluster.in_use() == {"n1/gpu-0": 4}


def test_init_containers_use_the_devices_of_those_that_start_later():
    def using(name, count, **fields):
        return container(name, requests={GPU: count}, **fields)

    early = [using("sidecar", 1, restartPolicy="Always"), using("large", 3), using("small", 1)]
    asking = pod("a", initContainers=early, containers=[using("main", 2)])
    cluster = DeviceCluster(SERVING, node("n1"), device_slice("n1", 4), asking)
    cluster.assume("a")
    (choice,), devices = choices_of(cluster.entry("a")), {}
    for name, _, request in choice.mappings:
        devices.setdefault(name, set()).update(it.device for it in choice.allocation.results if it.request == request)
    assert [len(devices[name]) for name in ("sidecar", "large", "main")] == [1, 3, 2]
    assert not devices["sidecar"] & (devices["large"] | devices["main"] | devices["small"])
