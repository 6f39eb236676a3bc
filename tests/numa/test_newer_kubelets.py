"""What kubelets after 1.34 add: pod-level managers, machines with many NUMA nodes, and new policy options."""

import pytest

from shim.model.report import Report
from shim.model.sizing import WireContainer, WireResources, read_numa_request
from shim.numa import refusal
from shim.numa.machine import machine_of
from tests.numa.machines import Node, container, machine, pod


def guaranteed(cpus, memory="1Gi"):
    return WireResources(limits={"cpu": str(cpus), "memory": memory})


def pooled(cpus, *slices, memory="4Gi"):
    """A container for each of `slices`: a Guaranteed one, or for 0 one without resources."""
    containers = [
        ("app", WireContainer(f"c{n}", resources=guaranteed(each) if each else None)) for n, each in enumerate(slices)
    ]
    return read_numa_request(containers, guaranteed(cpus, memory), False)


def kubelet(gate, scope="pod", **fields):
    return Node(machine(4, 4, podLevelManagers=gate, topologyScope=scope, **fields))


def cpus(described):
    return {name: entry["cpus"] for name, entry in described.items()}


@pytest.mark.parametrize(
    ("gate", "scope", "expected"),
    [(True, "pod", {"*": "0-2"}), (True, "container", {"c0": "0-1"}), (False, "pod", {}), (None, "pod", {})],
)
def test_pod_level_resources_are_pinned_by_the_gate_and_the_scope(gate, scope, expected):
    assert cpus(kubelet(gate, scope).predict(pooled(3, 2, 0))) == expected


def test_a_pool_must_be_aligned_unless_the_gate_is_known_to_be_off():
    assert [kubelet(gate).admit(pooled(6, 0)).reason for gate in (True, None)] == [refusal.MISALIGNED] * 2
    assert kubelet(False).predict(pooled(6, 0)) == kubelet(True, "container").predict(pooled(6, 0)) == {}


def test_a_pool_is_taken_whether_predicted_or_reported():
    predicted, reported = kubelet(True), kubelet(True).lists("a", pooled(3, 1), "*", "0-2")
    predicted.place("a", pooled(3, 1))
    assert predicted.state == reported.state
    assert cpus(reported.predict(pod(cpus=2))) == {"main": "4-5"}


def test_a_container_without_a_slice_needs_some_of_the_pool():
    assert kubelet(True).admit(pooled(3, 2, 1, 0)).reason == refusal.EMPTY_POOL
    assert kubelet(True, memory=(8, 8)).admit(pooled(3, 1, 0, memory="1Gi")).reason == refusal.EMPTY_POOL
    assert cpus(kubelet(True).predict(pooled(3, 2, 1))) == {"*": "0-2"}


def test_numa_nodes_with_only_memory_do_not_count_towards_the_limit():
    numa = [{"id": a, "distances": [10 + abs(a - b) for b in range(34)]} for a in range(34)]
    report = machine(2, 2, gpus=[[1], [33]], numa=numa)
    assert Node(report).predict(pod(cpus=2, gpus=1))["main"]["numa"] == [1]
    assert Node(report).admit(pod(cpus=3)).reason == refusal.MISALIGNED
    assert machine_of(Report.model_validate(report)).mean_distance(1 | 1 << 33) == (10 + 43) / 2


STRATEGY = {"numa-allocation-strategy": "least-allocated", "numa-score-weights": "cpu=3"}


def test_the_next_pod_waits_to_see_which_numa_node_a_strategy_picked():
    node = Node(machine(4, 4, topologyOptions=STRATEGY))
    assert node.place("a", pod(cpus=3))["main"]["numa"] == [0, 1]
    assert node.admit(pod(cpus=4)).reason == refusal.AWAITING_REPORT
    node.lists("a", cpus="4-6")
    assert cpus(node.place("b", pod(cpus=2))) == {"main": "0-1"}
    assert cpus(node.predict(pod(cpus=2))) == {"main": "2-3"}


def test_a_pod_that_only_some_picks_of_a_strategy_admit_is_kept_off():
    two = pod(container("a", cpus=2), container("b", cpus=4))
    assert cpus(Node(machine(2, 4)).predict(two)) == {"a": "0-1", "b": "2-5"}
    assert Node(machine(2, 4, topologyOptions=STRATEGY)).admit(two).reason == refusal.UNPREDICTABLE


def test_options_that_change_no_admission_change_no_prediction():
    options = {"cpuOptions": {"scale-delay-time": "5s"}, "topologyOptions": {"numa-allocation-strategy": "none"}}
    assert Node(machine(4, 4, **options)).predict(pod(cpus=2)) == Node(machine(4, 4)).predict(pod(cpus=2))
