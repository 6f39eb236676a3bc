"""A report that lags: pods that are gone, not listed yet, or listed in part."""

import msgspec
import pytest

from shim.model.report import Report
from shim.numa import refusal
from shim.numa.admission import Admitted
from shim.numa.allocation import Allocation
from shim.numa.holders import Holder, layout
from shim.numa.occupancy import free_by_numa
from tests.numa.machines import GI, GPU, Node, container, init, machine, pod


def free_cpus(node):
    return [free["cpu"] for free in free_by_numa(node.state).values()]


def test_a_burst_is_subtracted_and_only_once_when_the_report_catches_up():
    node = Node(machine(4, 4, gpus=[[0], [1]], memory=(8, 8)))
    demand = pod(cpus=3, gpus=1, memory=2)
    assert [node.place(uid, demand)["main"]["cpus"] for uid in "ab"] == ["0-2", "4-6"]
    before = node.state
    assert node.admit(pod(cpus=2)).reason == refusal.MISALIGNED
    assert node.lists("a", cpus="0-2", gpus=[0], memory=[([0], 2)]).state == before
    assert node.lists("b", cpus="4-6", gpus=[1], memory=[([1], 2)]).state == before


def test_what_a_gone_pod_held_is_free():
    node = Node(machine(4, gpus=[[0]], memory=(8,)))
    empty = node.state
    assert node.lists("gone", cpus="0-3", gpus=[0], memory=[([0], 8)]).state == empty


def test_a_static_pod_holds_the_same_with_and_without_its_mirror_pod():
    static, held = "0123456789abcdef" * 2, {"cpus": "0-2", "gpus": [0], "memory": [([0], 2)]}
    mirrored, alone = (Node(machine(4, 4, gpus=[[0]], memory=(8, 8))) for _ in range(2))
    assert alone.lists(static, **held).state == mirrored.lists(static, pod(cpus=3, gpus=1, memory=2), **held).state
    assert free_cpus(alone) == [1, 4]


def test_a_prediction_stands_when_an_earlier_pod_leaves():
    node = Node(machine(4, 4)).lists("old", pod(cpus=4), cpus="0-3")
    node.place("new", pod(cpus=3))
    assert free_cpus(node.loses("old")) == [4, 1]


def test_a_prediction_that_the_report_contradicts_is_replayed():
    node = Node(machine(4, 4))
    node.place("ours", pod(cpus=3))
    assert free_cpus(node.lists("quicker", pod(cpus=2), cpus="0-1")) == [2, 1]


@pytest.mark.parametrize(
    "prediction",
    [
        "{",
        "\ud800",
        '{"version":2,"containers":{"main":{"numa":[1],"cpus":"4-6"}}}',
        '{"version":1,"containers":{"main":{"numa":[1],"cpus":"4-x"}}}',
        '{"version":1,"containers":{"main":{"numa":[1],"cpus":"4"}}}',
        '{"version":1,"containers":{"main":{"numa":[1],"cpus":"40-42"}}}',
        '{"version":1,"containers":{"other":{"numa":[1],"cpus":"4-6"}}}',
        '{"version":1,"containers":{"main":{"numa":[1],"cpus":"4-6","devices":[{"resource":"a/b","count":0,"among":[[]]}]}}}',
    ],
    ids=["broken", "not text", "newer", "cpulist", "size", "machine", "container", "device"],
)
def test_a_prediction_that_is_malformed_or_for_another_pod_counts_as_absent(prediction):
    assert free_cpus(Node(machine(4, 4)).hosts("a", pod(cpus=3), prediction)) == [1, 4]


def test_the_stored_format_stays_readable():
    text = (
        '{"version":1,"containers":{"main":{"numa":[1],"cpus":"4-5",'
        '"devices":[{"resource":"example.com/gpu","count":1,"among":[[1]]}],'
        '"memory":[{"resource":"memory","numa":[1],"size":1073741824}]}}}'
    )
    allocation = Node(machine(4, 4, gpus=[[1]], memory=(8, 8))).admit(pod(cpus=2, gpus=1, memory=1)).allocation
    assert allocation.to_annotation() == text
    assert Allocation.from_annotation(text) == allocation


def test_other_schedulers_pods_are_replayed_in_order():
    assert free_cpus(Node(machine(4, 6)).hosts("a", pod(cpus=2)).hosts("b", pod(cpus=3))) == [2, 3]
    assert free_cpus(Node(machine(4, 6)).hosts("b", pod(cpus=3)).hosts("a", pod(cpus=2))) == [1, 4]


def test_a_pod_that_the_kubelet_will_refuse_takes_nothing():
    assert Node(machine(3, 3)).hosts("deleted", pod(cpus=4)).state == Node(machine(3, 3)).state


def test_a_pod_that_started_against_the_replay_makes_aligned_pods_wait():
    node = Node(machine(3, 3)).hosts("surprise", pod(cpus=4), started=True)
    assert node.admit(pod(cpus=1)).reason == refusal.AWAITING_REPORT
    assert node.predict(pod()) == {}


@pytest.mark.parametrize(("scope", "free"), [("container", [5, 6]), ("pod", [8, 3])])
def test_a_listed_container_keeps_what_it_holds_and_the_rest_is_added(scope, free):
    demand = pod(container("a", cpus=2), container("b", cpus=3))
    assert free_cpus(Node(machine(8, 8, topologyScope=scope)).lists("p", demand, "a", cpus="8-9")) == free


def test_a_container_that_holds_only_its_device_gets_cpus_beside_it():
    node = Node(machine(4, 4, gpus=[[0], [1], [1]])).lists("p", pod(cpus=2, gpus=1), gpus=[2])
    assert free_by_numa(node.state) == {0: {"cpu": 4, GPU: 1}, 1: {"cpu": 2, GPU: 1}}


def test_an_app_container_reuses_what_its_listed_init_container_holds():
    demand = pod(init(cpus=2, gpus=1, memory=3), container(cpus=4, gpus=1, memory=4))
    node = Node(machine(4, 4, gpus=[[1], [1]], memory=(8, 8)))
    node.lists("p", demand, "init", cpus="4-5", gpus=[0], memory=[([1], 3)])
    assert free_by_numa(node.state) == {0: {"cpu": 4, GPU: 0}, 1: {"cpu": 0, GPU: 1}}
    assert node.state.memory.free == ((8 * GI, 4 * GI),)


def test_our_init_container_holds_its_memory_until_the_report_shows_it_gone():
    node = Node(machine(4, memory=(8,)))
    node.place("p", pod(init(memory=6), container(memory=1)))
    assert node.state.memory.free == ((2 * GI,),)
    assert node.lists("p", memory=[([0], 1)]).state.memory.free == ((7 * GI,),)


def test_a_pod_waits_only_where_an_earlier_random_draw_decides_its_verdict():
    node = Node(machine(4, 4, policy="restricted", gpus=[[0], [0], [1], [1]], reservedCpus="4-7"))
    node.place("three", pod(gpus=3))
    assert node.admit(pod(cpus=1, gpus=1)).reason == refusal.AWAITING_REPORT
    assert node.admit(pod(gpus=2)).reason == refusal.MISALIGNED
    assert node.predict(pod(gpus=1))["main"]["numa"] == [0, 1]
    assert node.predict(pod(cpus=1))["main"]["numa"] == [0]
    assert node.lists("three", gpus=[1, 2, 3]).predict(pod(cpus=1, gpus=1))["main"]["numa"] == [0]


def test_cpus_that_follow_a_random_draw_make_the_next_pod_wait():
    node = Node(machine(4, 4, policy="restricted", gpus=[[0], [0], [1], [1]]))
    node.place("three", pod(gpus=3))
    node.place("either", pod(cpus=3, gpus=1))
    assert node.admit(pod(cpus=2)).reason == refusal.AWAITING_REPORT


@pytest.mark.parametrize("policy", ["none", "best-effort"])
def test_where_only_totals_count_no_draw_makes_a_pod_wait(policy):
    node = Node(machine(*[4] * 8, policy=policy, gpus=[[n] for n in range(8)] * 2))
    for uid, gpus in enumerate([3, 3, 3, 3, 1, 1, 1, 1]):
        node.place(str(uid), pod(cpus=2, gpus=gpus))
    assert node.admit(pod(gpus=1)).reason == refusal.NO_DEVICES
    assert isinstance(node.admit(pod(cpus=16)), Admitted)


def test_like_machines_in_a_like_state_are_equal_whatever_their_ids():
    def state(serial):
        node = Node(machine(4, 4, bootId=serial, devices={GPU: [{"id": serial, "numa": [1]}]}))
        node.place(serial, pod(cpus=2))
        return node.state

    assert len({state("a"), state("b")}) == 1


@pytest.mark.parametrize(
    ("first", "second", "faults"),
    [
        ("1", "2", ()),
        ("0", "2", ("the kubelet has given reserved CPU 0 to a container",)),
        ("2", "2", ("the kubelet has given CPU 2 to two containers",)),
    ],
)
def test_a_report_that_shows_the_cpu_bug_has_faults(first, second, faults):
    def node():
        return Node(machine(4, reservedCpus="0"))

    assert node().lists("a", pod(cpus=1), cpus=first).lists("b", pod(cpus=1), cpus=second).state.faults == faults
    both = pod(container("side", "sidecar", cpus=1), container(cpus=1))
    assert node().lists("p", both, "side", cpus=first).lists("p", cpus=second).state.faults == faults


def test_a_reused_cpu_or_a_gone_pods_cpu_is_no_fault():
    node = Node(machine(4)).lists("p", pod(init(cpus=1), container(cpus=1)), "init", cpus="1").lists("p", cpus="1")
    assert node.lists("gone", cpus="1").state.faults == ()


def test_the_layout_shows_who_holds_what():
    report = machine(2, 1, threads=2, gpus=[[0], [0], [1], []], memory=(8, 4), reservedCpus="0")
    report["devices"][GPU][2]["healthy"] = False
    node = Node(report).lists("a", pod(cpus=1, gpus=1, memory=1), cpus="1", gpus=[0], memory=[([0], 1)])
    node.lists("gone", cpus="4").place("b", pod(cpus=2, gpus=1, memory=2))
    shown = layout(Report.model_validate(node.report), node.residents)
    a, b = (Holder("a", predicted=False),), (Holder("b", predicted=True),)
    first, second = shown.numa
    assert [[(cpu.state, cpu.holders) for cpu in core.cpus] for core in first.cores + second.cores] == [
        [("reserved", ()), ("held", a)],
        [("held", b), ("held", b)],
        [("free", ()), ("free", ())],
    ]
    devices = first.devices + second.devices + shown.other_devices
    assert [(d.state, d.holders) for d in devices] == [("held", a), ("held", b), ("unhealthy", ()), ("free", ())]
    assert msgspec.to_builtins(first.memory) == ({"resource": "memory", "allocatable": 8 * GI, "free": 5 * GI},)
