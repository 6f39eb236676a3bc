"""NUMA, CPUs and devices, from a node's annotation or NodeResourceTopology to the NodeEvaluator's verdict."""

import gc
import json
import weakref

import pytest

from shim.cache.numa_occupancy import predicted_allocation, predicted_annotation, trusted_report
from shim.model.node import TOPOLOGY_ANNOTATION
from shim.model.pod import ALLOCATION_ANNOTATION
from shim.model.report import withdrawal
from shim.model.selectors import EVERYTHING, parse_selector
from shim.model.signature import NUMA_ANNOTATION
from shim.numa import refusal
from shim.plugins.predicates import numa_alignment as topology
from shim.sandbox.objects import container, pod
from shim.service.status.numa_reports import condition_of
from tests.cluster import Cluster
from tests.evaluating import EvaluatedCluster
from tests.numa.machines import GPU, machine
from tests.numa_hosts import exporter_zones, holds, host, pinned

STARTED = {"phase": "Running", "startTime": "2027-01-01T00:00:00Z"}


def reason(cluster, name, node="n1"):
    """Why the node refuses the pod, or None. Every way of asking must agree."""
    explanation = cluster.explain(name)
    assert (node in explanation.fits) == bool(cluster.evaluator.fits(cluster.state, cluster.entry(name), node))
    assert cluster.best(name) == next(iter(explanation.fits), None)
    cluster.check()
    return ", ".join(explanation.rejected.get(node, ())) or None


def cpus(cluster, name):
    return predicted_allocation(cluster.explain(name).fits["n1"].choices).describe()["main"]["cpus"]


def test_three_free_cpus_in_each_zone_do_not_make_four():
    report = machine(4, 4, reservedCpus="0,4")
    cluster = EvaluatedCluster(host(report), pinned("a", 4), pinned("smaller", 3), pod("burstable", 4))
    assert reason(cluster, "a") == refusal.MISALIGNED
    assert cluster.explain("a").details == {"n1": "needs 4 CPUs in one NUMA node; free: 3 and 3"}
    assert reason(cluster, "smaller") is reason(cluster, "burstable") is None


def test_a_node_whose_kubelet_turned_a_pod_away_is_backed_off_until_its_report_changes():
    cluster = EvaluatedCluster(host(machine(4, 4)), pinned("a", 2), pod("burstable", 1))
    assert reason(cluster, "a") is None
    cluster.context.note_refusal("n1", "TopologyAffinityError")
    cluster.patch("n1", "Node", metadata={"labels": {"new": "label"}})
    assert (reason(cluster, "a"), reason(cluster, "burstable")) == (topology.BACKED_OFF, None)
    cluster.add(host(machine(4, 4, reservedCpus="0")))
    assert reason(cluster, "a") is None


def test_an_init_container_can_tie_the_app_to_the_small_zone():
    tied = pinned("tied", 26, initContainers=[container("init", 1, "1Gi", guaranteed=True)])
    cluster = EvaluatedCluster(host(machine(4, 30)), tied, pinned("free", 26))
    assert (reason(cluster, "tied"), reason(cluster, "free")) == (refusal.MISALIGNED, None)


def test_a_burst_of_binds_is_subtracted_from_a_lagging_report_and_only_once_when_it_catches_up():
    cluster = EvaluatedCluster(host(machine(5, 5)), pinned("a", 3), pinned("b", 3), pinned("c", 3), pinned("d", 2))
    for name in "ab":
        cluster.assume(name)
    assert (reason(cluster, "c"), cpus(cluster, "d")) == (refusal.MISALIGNED, "3-4")
    for name in "ab":
        noted = {"annotations": {ALLOCATION_ANNOTATION: predicted_annotation(cluster.entry(name))}}
        cluster.patch(name, metadata=noted, spec={"nodeName": "n1"})
    for listed in ([], [holds(cluster, "a", "0-2")], [holds(cluster, "a", "0-2"), holds(cluster, "b", "5-7")]):
        cluster.add(host(machine(5, 5, allocations=listed)))
        assert (reason(cluster, "c"), cpus(cluster, "d")) == (refusal.MISALIGNED, "3-4")
    cluster.delete("b")
    assert cpus(cluster, "c") == "5-7"
    cluster.check()


@pytest.mark.parametrize(
    ("text", "expected", "detail"),
    [
        ("{not json", topology.UNREADABLE, "malformed"),
        ("", topology.UNREADABLE, "malformed"),
        (json.dumps({"version": 1}), topology.UNREADABLE, "cpus"),
        (json.dumps(machine(4, version=2)), topology.UNREADABLE, "version 2"),
        (json.dumps(machine(4, bootId="earlier")), topology.EARLIER_BOOT, "earlier"),
    ],
    ids=["not JSON", "empty", "incomplete", "newer", "earlier boot"],
)
def test_a_report_that_cannot_be_trusted_keeps_only_aligned_pods_off_only_that_node(text, expected, detail):
    cluster = EvaluatedCluster(host(machine(4, 4)), host(machine(4), "n2"), pinned("a", 2), pod("burstable", 1))
    booted = {"nodeInfo": {"bootID": "present"}}
    cluster.patch("n1", "Node", metadata={"annotations": {TOPOLOGY_ANNOTATION: text}}, status=booted)
    assert (reason(cluster, "a"), reason(cluster, "burstable"), cluster.best("a")) == (expected, None, "n2")
    assert detail in cluster.explain("a").details["n1"]
    cluster.add(host(machine(4, 4, bootId="present")))
    assert reason(cluster, "a") is None


@pytest.mark.parametrize(
    ("required", "expected"),
    [(None, None), (parse_selector("pool=web"), None), (EVERYTHING, topology.NO_REPORT)],
    ids=["nowhere", "elsewhere", "everywhere"],
)
def test_a_node_without_a_report_is_judged_by_totals_unless_one_is_required(required, expected):
    cluster = EvaluatedCluster(host(None), pinned("a", 2), pod("burstable", 1), require_topology=required)
    assert (reason(cluster, "a"), reason(cluster, "burstable")) == (expected, None)
    cluster.add(host(machine(4)))
    assert reason(cluster, "a") is None


def test_autoscalers_are_mentioned_only_if_the_pod_fits_a_node_by_their_rules():
    cluster = EvaluatedCluster(host(machine(4, 4), cpu=8), pinned("split", 5), pinned("huge", 9))
    assert cluster.explain("split").message.endswith("none sees NUMA alignment.")
    assert "autoscaler" not in cluster.explain("huge").message
    pooled = EvaluatedCluster(host(None, cpu=8), pod("huge", 9), pod("small", 1), node_selector=parse_selector("a=b"))
    assert ["autoscaler" in pooled.explain(name).message for name in ("small", "huge")] == [True, False]


def condition(cluster, required=None):
    return condition_of(cluster.state.nodes.by_name["n1"], required)


def test_a_node_says_why_it_has_no_report():
    cluster = EvaluatedCluster(host(None), pinned("a", 2))
    assert (condition(cluster), condition(cluster, EVERYTHING)[0]) == (None, "missing")
    cluster.add(host(json.loads(withdrawal("CPU 3 is offline"))))
    assert (reason(cluster, "a"), condition(cluster)) == (
        topology.NO_REPORT,
        ("missing", "withdrawn: CPU 3 is offline"),
    )
    cluster.add(exporter_zones(4, 4))
    assert reason(cluster, "a") is None


def test_unknown_settings_keep_off_only_the_pods_that_the_kubelet_would_align():
    report = machine(4, 4, policy="unknown", problem="403")
    cluster = EvaluatedCluster(host(report), pinned("a", 2), pinned("shared", "500m"))
    assert (reason(cluster, "a"), reason(cluster, "shared")) == (refusal.UNKNOWN_SETTINGS, None)
    assert condition(cluster) == ("unknown_settings", "403")
    cluster.add(host(report | {"cpuPolicy": "none"}))
    assert reason(cluster, "a") is None


def test_a_pod_may_ask_for_one_numa_node_whatever_the_nodes_policy():
    single = {NUMA_ANNOTATION: "single"}
    asking = [pinned("wide", 6, annotations=single), pinned("narrow", 4, annotations=single)]
    typo = pinned("typo", 1, annotations={NUMA_ANNOTATION: "one"})
    cluster = EvaluatedCluster(
        host(machine(4, 4, policy="best-effort")), host(None, "n2"), pinned("a", 6), typo, *asking
    )
    assert [reason(cluster, name) for name in ("a", "narrow", "wide")] == [None, None, refusal.NOT_SINGLE_NUMA]
    assert reason(cluster, "narrow", "n2") == topology.NO_REPORT
    assert 'must be "single"' in reason(cluster, "typo")


def test_only_online_unreserved_cpus_are_used():
    groups = [{"numa": 0, "socket": 0, "cores": ["0,8", "2,10", "5", "6,14"]}]
    cluster = EvaluatedCluster(host(machine(1, cpus=groups, reservedCpus="0,8")), pinned("a", 5), pinned("more", 6))
    assert cpus(cluster, "a") == "2,5-6,10,14"
    assert reason(cluster, "more") == refusal.MISALIGNED


@pytest.mark.parametrize(("reserved", "asked"), [("0,1", 3), ("0,2,4,6", 2)], ids=["odd", "only siblings free"])
def test_full_pcpus_only_gives_whole_cores_or_nothing(reserved, asked):
    report = machine(4, threads=2, options=["full-pcpus-only"], reservedCpus=reserved)
    assert reason(EvaluatedCluster(host(report), pinned("a", asked)), "a") == refusal.NO_WHOLE_CORES


def test_when_devices_drop_below_those_in_use_their_pods_still_count_and_only_device_pods_keep_off():
    running = pod("running", requests={GPU: 2}, nodeName="n1")
    cluster = EvaluatedCluster(host(None, gpus=4), running, pod("a", requests={GPU: 1}), pod("plain", 1))
    assert reason(cluster, "a") is None
    cluster.add(host(None, gpus=1))
    assert (cluster.used("n1", GPU), reason(cluster, "a"), reason(cluster, "plain")) == (2, f"Insufficient {GPU}", None)


def test_a_limit_of_zero_devices_takes_part_in_the_alignment():
    """Its hints prefer one NUMA node, and the CPUs' prefer two."""
    report = machine(4, 4, policy="restricted", gpus=[[1]])
    cluster = EvaluatedCluster(host(report, gpus=1), pinned("none", 6), pinned("zero", 6, requests={GPU: 0}))
    assert (reason(cluster, "none"), reason(cluster, "zero")) == (None, refusal.MISALIGNED)


def test_zone_counts_are_taken_less_the_binds_that_they_do_not_show_yet():
    cluster = EvaluatedCluster(host(None), exporter_zones(6, 3), pinned("a", 4), pinned("b", 4), pinned("c", 3))
    cluster.bind("a", cluster.assume("a"))
    assert reason(cluster, "b") == refusal.MISALIGNED
    cluster.add(exporter_zones(6, 2))  # published before the kubelet took the pod
    cluster.patch("a", status=STARTED)
    assert reason(cluster, "c") == refusal.MISALIGNED
    cluster.add(exporter_zones(2, 4))
    assert reason(cluster, "b") is None


def test_a_report_wins_over_zone_counts_and_unusable_counts_are_named():
    cluster = EvaluatedCluster(host(machine(4, 4)), exporter_zones(), pinned("a", 2))
    assert reason(cluster, "a") is None
    cluster.add(host(None))
    assert reason(cluster, "a") == refusal.BAD_ZONES
    cluster.delete("n1", kind="NodeResourceTopology")
    assert reason(cluster, "a") is None


def test_zone_counts_under_an_unknown_policy_keep_only_aligned_pods_off_and_are_reported():
    policy = {"attributes": [{"name": "topologyManagerPolicy", "value": "tightest"}]}
    cluster = EvaluatedCluster(host(None), exporter_zones(4, 4) | policy, pinned("a", 2), pod("plain"))
    assert (reason(cluster, "a"), reason(cluster, "plain")) == (refusal.BAD_ZONES, None)
    assert condition_of(cluster.state.nodes.by_name["n1"], None) == ("unreadable", "topologyPolicy 'tightest'")


def test_a_node_that_once_refused_a_signature_is_asked_again_after_it_changes():
    crowded = machine(2, 2)
    cluster = EvaluatedCluster(host(crowded), host(crowded, "n2"), pinned("a", 3))
    assert cluster.best("a") is None
    cluster.add(host(machine(4, 4), "n2"), host(machine(4, 4, bootId="earlier")))
    cluster.patch("n1", "Node", status={"nodeInfo": {"bootID": "present"}})
    assert cluster.best("a") == "n2"
    cluster.check()


def test_the_parsed_reports_of_nodes_that_are_gone_are_not_kept():
    cluster, parsed = Cluster(), []
    for number in range(300):
        cluster.add(host(machine(4) | {"bootId": f"gone-{number}"}, name := f"n{number}"))
        parsed.append(weakref.ref(trusted_report(cluster.state.nodes.by_name[name])))
        cluster.delete(name, kind="Node")
    gc.collect()
    assert sum(report() is not None for report in parsed) < 100
