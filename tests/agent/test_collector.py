"""What the kubelet has handed out, also while it writes, starts or fails."""

import json
import socket
import uuid

import grpc
import pytest

from shim.agent.assemble import to_annotation
from shim.agent.sources import SourceError
from shim.model.report import MAX_CHARACTERS, ReportError, parse_report
from tests.agent.nodes import BOOT_ID, CPU_STATE, DEVICE_STATE, GPU, MEMORY_STATE, SOCKET, SYSTEM, Node


def use_static_memory(node, numa_nodes, entries):
    node.configure(memoryManagerPolicy="Static")
    machine = {n: {"memoryMap": {"memory": {"allocatable": 7 * 2**30}}} for n in range(numa_nodes)}
    node.write(MEMORY_STATE, {"policyName": "Static", "machineState": machine, "entries": entries})


def test_the_boot_id_is_reported(node):
    assert node.report()["bootId"] == "boot-1"


def test_cpus_that_the_kubelet_chose_to_reserve_come_from_its_answer(node):
    node.configure(reservedSystemCPUs=None, kubeReserved={"cpu": "1500m"})
    assert node.report()["reservedCpus"] == "0-1"


def test_strictly_reserved_cpus_are_outside_the_shared_pool(node):
    node.configure(cpuManagerPolicyOptions={"strict-cpu-reservation": "true"})
    node.assign_cpus({}, shared="2-7")
    assert node.report()["reservedCpus"] == "0-1"


def test_a_static_pod_keeps_the_hash_that_its_mirror_pod_names(node):
    config_hash = "0f3a9c1d5e7b2a4c6d8e0f1a2b3c4d5e"
    node.assign_cpus({config_hash: "2-3"})
    assert node.report()["allocations"] == [{"pod": config_hash, "container": "main", "cpus": "2-3"}]


def test_a_held_device_that_the_kubelet_no_longer_offers_is_unhealthy(node):
    node.gpus = {"one": [1], "both": [0, 1], "none": [], "free": [0, 1]}
    node.assign_gpus({"a": ["one", "both", "none"]})
    node.gpus = {"free": [0, 1]}
    report = node.report()
    assert [tuple(device.values()) for device in report["devices"][GPU]] == [
        ("both", [0, 1], False),
        ("free", [0, 1], True),
        ("none", [], False),
        ("one", [1], False),
    ]
    assert report["allocations"][0]["devices"] == {GPU: ["both", "none", "one"]}


def test_a_resource_whose_plugin_has_not_returned_has_no_devices(node):
    node.gpus = {}
    assert parse_report(to_annotation(node.report())).devices == {GPU: ()}


def test_the_order_of_the_kubelets_maps_is_no_change(node):
    node.assign_gpus({"a": ["gpu-0"], "b": ["gpu-1"]})
    before = to_annotation(node.report())
    node.gpus = dict(reversed(node.gpus.items()))
    node.allocatable.reverse()
    node.assign_gpus({"b": ["gpu-1"], "a": ["gpu-0"]})
    assert to_annotation(node.report()) == before


def test_managers_with_nothing_to_hand_out_need_no_files(node):
    node.configure(cpuManagerPolicy="none")
    node.gpus, node.allocatable = {}, []
    for name in (CPU_STATE, MEMORY_STATE, DEVICE_STATE):
        (node.root / name).unlink()
    report = node.report()
    assert (report["devices"], report["allocations"]) == ({}, [])


@pytest.mark.parametrize("damage", ["missing", "empty", "wrong content"])
@pytest.mark.parametrize(
    "name",
    [
        CPU_STATE,
        MEMORY_STATE,
        DEVICE_STATE,
        f"{SYSTEM}/node/node1/meminfo",
        f"{SYSTEM}/cpu/cpu3/topology/core_id",
    ],
)
def test_a_source_that_cannot_be_read_is_named(node, name, damage):
    use_static_memory(node, 2, {})
    (node.root / name).unlink()
    if damage != "missing":
        node.write(name, "" if damage == "empty" else "{}")
    with pytest.raises(SourceError, match=name):
        node.report()


def test_a_source_that_is_there_but_unreadable_is_not_taken_for_absent(node):
    (node.root / BOOT_ID).unlink()
    (node.root / BOOT_ID).mkdir()
    with pytest.raises(SourceError, match="boot_id: Is a directory"):
        node.report()


HALF_DONE = {
    "file cut short": lambda node: node.write(CPU_STATE, '{"policyName":"sta'),
    "CPUs in neither the pool nor the container": lambda node: node.assign_cpus({}, shared="0-1,4-7"),
    "devices given, CPUs not yet": lambda node: None,
}


@pytest.mark.parametrize("interrupt", HALF_DONE.values(), ids=HALF_DONE)
def test_an_admission_caught_halfway_is_waited_out(node, interrupt):
    node.assign_gpus({"a": ["gpu-0"]})
    interrupt(node)
    report = node.report(sleep=lambda seconds: node.assign_cpus({"a": "2-3"}))
    assert report["allocations"] == [{"pod": "a", "container": "main", "cpus": "2-3", "devices": {GPU: ["gpu-0"]}}]


def test_a_kubelet_that_never_pauses_is_still_reported(node):
    pods = iter("abcdefgh")
    report = node.report(sleep=lambda seconds: node.assign_cpus({next(pods): "2"}))
    assert report["allocations"][0]["pod"] == "d"


def test_a_restarting_kubelet_gives_no_report_until_it_is_up(node):
    collector = node.collector()
    with node.kubelet():
        before = collector.collect()
    with pytest.raises(SourceError, match=r"kubelet\.sock"):
        collector.collect()
    allocatable, node.allocatable = node.allocatable, []
    with node.kubelet():
        with pytest.raises(SourceError, match="has not started yet"):
            collector.collect()
        node.allocatable = allocatable
        assert collector.collect() == before


def test_the_socket_of_a_killed_kubelet_gives_no_report(node):
    (node.root / SOCKET).parent.mkdir()
    with socket.socket(socket.AF_UNIX) as left_behind:
        left_behind.bind(str(node.root / SOCKET))
    with pytest.raises(SourceError, match=r"no answer from the kubelet.*UNAVAILABLE"):
        node.collector().collect()


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda request, context: context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "rate limit"), "rate limit"),
        (lambda request, context: b"\xff\xff", "not an answer"),
    ],
)
def test_a_bad_answer_is_refused(node, answer, cause):
    with node.kubelet(answer), pytest.raises(SourceError, match=cause):
        node.collector().collect()


def test_an_option_of_a_newer_kubelet_is_published_for_the_scheduler_to_refuse(node):
    node.configure(cpuManagerPolicyOptions={"brand-new": "true"})
    with pytest.raises(ReportError, match=r"unknown policy.*brand-new"):
        parse_report(to_annotation(node.report()))


def test_a_report_past_the_annotation_limit_is_refused(node):
    node.gpus = {f"{n:0100}": [0] for n in range(2500)}
    with pytest.raises(SourceError, match="too large"):
        to_annotation(node.report())


def big_node(root, device_id):
    """512 CPUs and 1,000 devices, all but 12 CPUs held by 250 pods, each with pinned memory."""
    node = Node(root, numa_nodes=8, cpus=512)
    node.gpus = {device_id(n): [n // 125] for n in range(1000)}
    pods, ids = [str(uuid.UUID(int=n)) for n in range(250)], list(node.gpus)
    node.assign_cpus({pod: f"{2 * n + 2}-{2 * n + 3}" for n, pod in enumerate(pods)})
    node.assign_gpus({pod: ids[4 * n : 4 * n + 4] for n, pod in enumerate(pods)})
    block = {"type": "memory", "size": 200 * 2**20}
    use_static_memory(node, 8, {pod: {"main": [block | {"numaAffinity": [n // 32]}]} for n, pod in enumerate(pods)})
    return node


@pytest.mark.parametrize(
    ("device_id", "share"),
    [(lambda n: f"0000:{n // 8:02x}:00.{n % 8}", 0.4), (lambda n: f"GPU-{uuid.UUID(int=n)}", 0.6)],
    ids=["PCI addresses", "UUIDs"],
)
def test_a_very_large_node_stays_below_the_annotation_limit(root, device_id, share):
    annotation = to_annotation(big_node(root, device_id).report())
    assert len(json.loads(annotation)["allocations"]) == 250
    assert len(annotation) < share * MAX_CHARACTERS


def test_a_state_file_counts_by_its_data_and_not_by_the_copy_beside_it(node):
    state = {"policyName": "static", "defaultCpuSet": "0-1,4-7", "entries": {"a": {"main": "2-3"}}}
    for copy in ({}, {"policyName": "static", "defaultCpuSet": "0-7"}):
        node.write(CPU_STATE, copy | {"data": json.dumps(state), "dataChecksum": 1})
        node.write(MEMORY_STATE, {"data": json.dumps({"policyName": "None", "machineState": {}})})
        assert node.report()["allocations"] == [{"pod": "a", "container": "main", "cpus": "2-3"}]


def test_a_pods_pool_takes_the_place_of_its_containers_shares(node):
    def block(size):
        return [{"type": "memory", "size": size * 2**30, "numaAffinity": [1]}]

    use_static_memory(node, 2, {"a": {"main": block(1)}})
    memory = json.loads((node.root / MEMORY_STATE).read_text())
    node.write(MEMORY_STATE, memory | {"podEntries": {"a": {"memoryBlocks": block(2)}}})
    cpus = {"policyName": "static", "defaultCpuSet": "0-3", "entries": {"a": {"main": "4-5", "log": "4-5"}}}
    node.write(CPU_STATE, cpus | {"podEntries": {"a": {"cpuSet": "4-7"}}})
    report = node.report()
    held = {"cpus": "4-7", "memory": [{"resource": "memory", "numa": [1], "size": "2Gi"}]}
    assert (report["podLevelManagers"], report["allocations"]) == (True, [{"pod": "a", "container": "*", **held}])
