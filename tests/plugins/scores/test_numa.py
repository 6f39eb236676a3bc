"""Which of the nodes that would admit an aligned pod is the best."""

from shim.sandbox.objects import pod
from tests.evaluating import EvaluatedCluster
from tests.numa.machines import GPU, machine
from tests.numa_hosts import exporter_zones, host, pinned

RULE = "NUMA alignment"


def test_one_numa_node_beats_two_even_on_a_fuller_machine():
    split, whole = machine(4, 4, policy="best-effort"), machine(8, policy="best-effort")
    cluster = EvaluatedCluster(host(split, "split"), host(whole, "whole", cpu=8), pinned("a", 6))
    assert cluster.scores("a", RULE) == {"whole": 140, "split": 0}
    assert cluster.best("a") == "whole"
    cluster.check()


def test_a_pod_joins_a_numa_node_in_use_or_fills_one_before_it_breaks_into_another():
    hosts = [host(machine(8, 8), "empty"), host(machine(8, 8), "used"), host(machine(2, 8), "snug")]
    cluster = EvaluatedCluster(*hosts, pinned("first", 2), pinned("a", 2))
    assert cluster.best("a") == "snug"
    cluster.assume("first", "used")
    assert cluster.scores("a", RULE) == {"snug": 200, "used": 200, "empty": 140}
    cluster.check()


def test_devices_and_cpus_must_fit_in_the_same_numa_node():
    far, near = (machine(2, 8, policy="best-effort", gpus=[[number]]) for number in (0, 1))
    cluster = EvaluatedCluster(host(far, "far", gpus=1), host(near, "near", gpus=1), pinned("a", 4, requests={GPU: 1}))
    assert cluster.scores("a", RULE) == {"near": 200, "far": 0}
    cluster.check()


def test_among_nodes_that_all_split_the_pod_the_narrowest_wins_and_is_explained_first():
    four, two = machine(2, 2, 2, 2, policy="best-effort"), machine(4, 4, policy="best-effort")
    cluster = EvaluatedCluster(host(four, "four"), host(two, "two"), pinned("a", 8))
    assert [cluster.best("a"), *cluster.explain("a").fits] == ["two", "two", "four"]
    cluster.check()


def test_zone_counts_score_too():
    zones = [exporter_zones(16, 16, name="empty"), exporter_zones(8, 16, name="used")]
    cluster = EvaluatedCluster(host(None, "empty"), host(None, "used"), *zones, pinned("a", 2))
    assert cluster.scores("a", RULE) == {"used": 200, "empty": 140}
    cluster.check()


def test_a_node_that_pins_no_cpus_scores_like_one_without_a_report():
    shared = machine(2, 2, policy="none", cpuPolicy="none")
    cluster = EvaluatedCluster(host(shared, "shared"), host(None, "silent"), pinned("a", 4), pod("burstable", 4))
    assert cluster.scores("a", RULE) == {"shared": 140, "silent": 140}
    assert cluster.scores("burstable", RULE) == {"shared": None, "silent": None}
    cluster.check()


def test_a_nodes_score_does_not_depend_on_what_other_nodes_report():
    cluster = EvaluatedCluster(host(machine(4, 4), gpus=1), pinned("b", 1, nodeName="n1"), pod("a", requests={GPU: 1}))
    before = cluster.scores("a", RULE)["n1"]
    cluster.add(host(machine(4, 4, gpus=[[0]]), "n2", gpus=1))
    assert cluster.scores("a", RULE)["n1"] == before
    cluster.check()
