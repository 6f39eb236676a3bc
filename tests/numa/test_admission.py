"""The kubelet's rules, one named case each, and the words in which a refusal is given."""

import pytest

from shim.numa import refusal
from shim.numa.admission import Admitted, aligned, may_be_aligned
from shim.numa.refusal import Refused
from tests.numa.machines import GPU, Node, container, init, machine, pod


def issue_124066(policy="none", online=95):
    """96 CPUs on 48 cores and 2 sockets, with siblings n and n + 48."""
    cores = [f"{n},{n + 48}" if n + 48 < online else str(n) for n in range(48)]
    cpus = [{"numa": n, "socket": n, "cores": cores[24 * n : 24 * n + 24]} for n in (0, 1)]
    return Node(machine(policy=policy, options=["full-pcpus-only"], cpus=cpus, reservedCpus="24-25,47,72"))


def test_four_cpus_do_not_fit_in_two_zones_of_three():
    assert Node(machine(3, 3)).admit(pod(cpus=4)) == Refused(
        refusal.MISALIGNED, "needs 4 CPUs in one NUMA node; free: 3 and 3"
    )


def test_the_lowest_node_that_fits_wins():
    assert Node(machine(3, 8, 4)).predict(pod(cpus=4)) == {"main": {"cpus": "3-6", "numa": [1]}}


@pytest.mark.parametrize(("policy", "fits"), [("none", True), ("best-effort", True), ("restricted", False)])
def test_a_pod_that_could_fit_one_node_but_now_needs_two(policy, fits):
    node = Node(machine(4, 4, policy=policy, reservedCpus="0,4"))
    assert isinstance(node.admit(pod(cpus=4)), Admitted) == fits


def test_restricted_admits_a_pod_that_could_never_fit_one_node():
    assert Node(machine(4, 4, policy="restricted")).predict(pod(cpus=6))["main"]["numa"] == [0, 1]


@pytest.mark.parametrize("gpus", [1, 0])
def test_restricted_refuses_resources_of_different_widths_even_for_a_limit_of_zero(gpus):
    assert Node(machine(4, 4, policy="restricted", gpus=[[0], [1]])).admit(pod(cpus=6, gpus=gpus)).detail == (
        f"needs 6 CPUs in 2 NUMA nodes and {gpus} {GPU} in one NUMA node, "
        "but the restricted policy takes them all from the same nodes"
    )


def test_resources_that_are_free_on_different_nodes_are_all_named():
    assert Node(machine(8, 2, gpus=[[1], [1]])).admit(pod(cpus=4, gpus=1)).detail == (
        f"needs 4 CPUs and 1 {GPU} in one NUMA node; free CPUs: 8 and 2; free {GPU}: 0 and 2"
    )


def test_an_init_container_ties_the_app_to_the_small_zone():
    demand = pod(init(cpus=1), container(cpus=26))
    assert Node(machine(4, 30)).admit(demand).detail == (
        "container main needs 26 CPUs in one NUMA node; free: 4 and 30; an init container ties it to NUMA node 0"
    )
    assert Node(machine(4, 30, topologyScope="pod")).predict(demand)["main"]["numa"] == [1]


def test_a_sidecar_keeps_its_cpus_where_an_init_container_lends_them():
    node = Node(machine(4))
    assert node.predict(pod(init(cpus=2), container(cpus=4)))["main"]["cpus"] == "0-3"
    assert node.admit(pod(container("proxy", "sidecar", cpus=2), container(cpus=4))).reason == refusal.MISALIGNED


def test_only_online_unreserved_cpus_are_used():
    cpus = [{"cores": ["0,40", "2,42", "5,45", "9"]}, {"numa": 3, "cores": ["20,60"]}]
    node = Node(machine(policy="none", cpus=cpus, reservedCpus="0,40,49"))
    assert node.predict(pod(cpus=7))["main"] == {"cpus": "2,5,9,20,42,45,60", "numa": [0, 3]}
    assert node.admit(pod(cpus=8)) == Refused(refusal.NO_CPUS, "needs 8 CPUs; free: 7")


def test_full_cores_only_refuses_an_odd_request():
    assert Node(machine(4, threads=2, options=["full-pcpus-only"])).admit(pod(cpus=3)) == Refused(
        refusal.NO_WHOLE_CORES, "needs 3 CPUs, but full-pcpus-only gives only multiples of 2"
    )


def test_full_cores_only_refuses_siblings_of_reserved_cpus():
    assert Node(machine(2, threads=2, options=["full-pcpus-only"], reservedCpus="0,2")).admit(pod(cpus=2)) == Refused(
        refusal.NO_WHOLE_CORES, "needs 2 CPUs; free on cores without a reserved CPU: 0"
    )


def test_the_kubelet_bug_that_hands_out_a_reserved_cpu_is_refused():
    verdict = issue_124066().admit(pod(cpus=20))
    assert verdict.reason == refusal.CPU_BUG
    assert "reserved CPU 25," in verdict.detail


def test_a_pod_from_another_scheduler_is_charged_what_the_bug_gives_it():
    state = issue_124066().hosts("theirs", pod(cpus=20)).state
    assert state == issue_124066().lists("theirs", pod(cpus=20), cpus="26-34,73-82").state


@pytest.mark.parametrize(("online", "third"), [(95, None), (96, "26-35,74-83")])
def test_the_bug_needs_an_offline_cpu_and_strikes_the_third_pod(online, third):
    node = issue_124066("single-numa-node", online)
    for uid in "ab":
        assert node.place(uid, pod(cpus=20))["main"]["numa"] == [0]
    if third:
        assert node.predict(pod(cpus=20))["main"]["cpus"] == third
    else:
        assert node.admit(pod(cpus=20)).reason == refusal.CPU_BUG


def test_the_bug_that_gives_one_cpu_to_two_containers_is_refused():
    node = Node(machine(cpus=[{"cores": ["0,1", "2,3", "4"]}])).lists("a", pod(cpus=1), cpus="0")
    assert "already assigned CPU 0," in node.admit(pod(cpus=2)).detail


def test_spreading_over_four_of_six_nodes_ends_on_the_last_as_in_the_kubelet():
    node = Node(machine(*[4] * 6, policy="none", options=["distribute-cpus-across-numa"]))
    assert node.predict(pod(cpus=12))["main"]["numa"] == [0, 1, 2]
    assert node.predict(pod(cpus=16))["main"]["numa"] == [0, 1, 2, 5]


def test_spreading_in_too_many_ways_is_refused_quickly():
    node = Node(machine(*[4] * 16, policy="none", options=["distribute-cpus-across-numa"]))
    assert node.admit(pod(cpus=31)).reason == refusal.UNPREDICTABLE


def test_unhealthy_devices_are_not_free_and_their_pods_still_count():
    report = machine(4, gpus=[[0], [0]])
    report["devices"][GPU][1]["healthy"] = False
    node = Node(report).lists("a", pod(gpus=2, cpus=1), cpus="0", gpus=[0, 7])  # the plugin has dropped gpu-7
    assert node.admit(pod(gpus=1)).detail == f"needs 1 {GPU} in one NUMA node; free: 0"
    assert node.predict(pod(cpus=3))["main"]["cpus"] == "1-3"


def test_devices_without_a_numa_node_are_only_counted():
    node = Node(machine(2, 4, gpus=[[], []]))
    assert node.predict(pod(cpus=4, gpus=2)) == {"main": {"cpus": "2-5", "numa": [1], "devices": {GPU: 2}}}
    assert node.admit(pod(gpus=3)) == Refused(refusal.NO_DEVICES, f"needs 3 {GPU}; free and healthy: 2")


def test_a_pod_whose_own_random_draw_decides_the_verdict_is_refused():
    node = Node(machine(2, 4, gpus=[[0], [0, 1]]))
    assert node.admit(pod(container("a", gpus=1), container("b", cpus=4, gpus=1))).reason == refusal.UNPREDICTABLE


def test_memory_that_spans_nodes_closes_them_to_other_sets():
    node = Node(machine(4, 4, policy="restricted", memory=(8, 8)))
    assert node.place("wide", pod(memory=10))["main"] == {"cpus": "", "numa": [0, 1], "memory": {"memory": "10Gi"}}
    assert node.admit(pod(memory=1)).detail == (
        "needs 1Gi memory in one NUMA node; free: 0 and 6Gi; memory in use fixes these sets of NUMA nodes: [0, 1]"
    )


def test_memory_that_fits_nowhere_fails_after_the_merge():
    assert Node(machine(4, 4, memory=(8, 8))).admit(pod(memory=2**40)).reason == refusal.NO_MEMORY


@pytest.mark.parametrize("policy", ["none", "best-effort", "restricted"])
def test_a_pod_can_ask_for_one_numa_node_under_any_policy(policy):
    node = Node(machine(4, 4, policy=policy))
    assert node.predict(pod(cpus=4, single_numa=True))["main"]["numa"] == [0]
    assert node.admit(pod(cpus=6, single_numa=True)) == Refused(
        refusal.NOT_SINGLE_NUMA, "asks for one NUMA node, but the kubelet would use NUMA nodes 0 and 1"
    )


def test_one_numa_node_means_the_same_one_for_all_containers():
    demand = pod(container("a", cpus=3), container("b", cpus=3), single_numa=True)
    assert Node(machine(4, 4)).admit(demand).reason == refusal.NOT_SINGLE_NUMA


def test_one_numa_node_cannot_be_promised_where_nothing_is_pinned():
    demand = pod(cpus=2, single_numa=True)
    assert Node(machine(4, 4, cpuPolicy="none")).admit(demand).reason == refusal.NOT_SINGLE_NUMA
    assert Node(machine(4, cpuPolicy="none")).predict(demand) == {}


@pytest.mark.parametrize(
    ("demand", "here", "anywhere"),
    [
        (pod(), False, False),
        (pod(gpus=0), False, False),
        (pod(cpus=1), True, True),
        (pod(memory=1), False, True),
        (pod(gpus=1), False, True),
        (pod(single_numa=True), True, True),
    ],
)
def test_a_pod_is_aligned_by_what_this_kubelet_manages(demand, here, anywhere):
    assert (aligned(demand, Node(machine(4)).state), may_be_aligned(demand)) == (here, anywhere)


def test_the_score_prefers_used_nodes_then_few_nodes_then_near_ones():
    def score(*cores, far=21, used=""):
        numa = [{"id": 0, "distances": [10, far]}, {"id": 1, "distances": [far, 10]}]
        node = Node(machine(*cores, policy="best-effort", numa=numa))
        return (node.lists("a", pod(cpus=1), cpus=used) if used else node).admit(pod(cpus=4)).score

    assert 100 == score(8, 8, used="0") == score(4, 4) > score(8, 8) > score(3, 3, far=12) > score(3, 3, far=32) > 0


@pytest.mark.parametrize("nodes", [8, 16])
def test_many_numa_nodes_with_three_providers_are_merged(nodes):
    report = machine(*[4] * nodes, policy="best-effort", gpus=[[n] for n in range(nodes)], memory=[8] * nodes)
    assert Node(report).predict(pod(cpus=12, gpus=2, memory=4))["main"]["numa"] == [0, 1, 2]
