import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from shim.cache.columns import ALL_ROWS
from shim.plugins.scores.packing.resource_demand import MOST_TYPICAL, DemandTracker
from shim.sandbox.objects import GPU, node, pod
from tests.cluster import Cluster
from tests.plugins.scores.workloads import (
    MOST_ALLOCATED,
    PACKING,
    SPREADING,
    Run,
    churn,
    evaluator_with,
    gpu_mix,
    gpu_node,
    gpu_pod,
    numa_mix,
    numa_node,
)

FPGA = "example.com/fpga"


def chosen(newcomer, *objects, strategy=PACKING):
    (entry,) = Run(objects, strategy).place([newcomer])
    return entry.node


def several(count, cpu, gpus, models=()):
    return [gpu_pod(f"waiting-{i}", cpu, "1Gi", gpus, models) for i in range(count)]


def pinned(name, cpus, **spec):
    return pod(name, cpus, "1Gi", guaranteed=True, **spec)


def test_the_fullest_node_is_filled_first():
    residents = pod("small", 1, "1Gi", nodeName="b"), pod("large", 5, "8Gi", nodeName="c")
    assert chosen(pod("new", 1, "1Gi"), node("a"), node("b"), node("c"), *residents) == "c"


def test_an_empty_node_is_opened_last_even_if_the_pod_would_fill_it():
    objects = node("a", 2, "2Gi"), node("b", 64, "256Gi"), pod("resident", nodeName="b")
    assert chosen(pod("new", 2, "2Gi"), *objects) == "b"
    assert chosen(pod("new", 2, "2Gi"), *objects, strategy=MOST_ALLOCATED) == "a"


def test_a_node_with_only_a_daemon_counts_as_empty():
    daemon = pod("daemon", 4, "16Gi", nodeName="a")
    daemon["metadata"]["ownerReferences"] = [{"kind": "DaemonSet", "name": "d", "uid": "d", "controller": True}]
    assert chosen(pod("new", 1), node("a"), node("b"), daemon, pod("resident", 1, nodeName="b")) == "b"


def test_a_node_is_empty_again_when_its_last_pod_has_left():
    run = Run([node("a", 2), node("b", 64), pod("x", 1, nodeName="a"), pod("y", 1, nodeName="b")], PACKING)
    assert run.place([pod("first", 1)])[0].node == "a"
    run.cluster.delete("x", "first")
    assert run.place([pod("second", 1)])[0].node == "b"


def test_a_cpu_pod_opens_a_node_rather_than_strand_gpus():
    objects = gpu_node("a", 8), node("b", 64, "256Gi"), gpu_pod("resident", 8, "1Gi", 1, nodeName="a")
    assert chosen(pod("new", 48, "1Gi"), *objects) == "b"


def test_a_cpu_pod_takes_cpus_that_the_gpus_can_spare():
    objects = gpu_node("a", 2), node("b", 64, "256Gi"), gpu_pod("resident", 4, "1Gi", 1, nodeName="a")
    assert chosen(pod("new", 48, "1Gi"), *objects) == "a"


@pytest.mark.parametrize("device", [GPU, FPGA])
@pytest.mark.parametrize(("common", "best"), [(2, "three"), (3, "two")])
def test_a_small_pod_leaves_the_gaps_that_the_common_pods_need(device, common, best):
    nodes = [node("three", resources={device: 3}), node("two", resources={device: 2})]
    waiting = [pod(f"waiting-{i}", requests={device: common}) for i in range(8)]
    assert chosen(pod("new", requests={device: 1}), *nodes, *waiting) == best


@pytest.mark.parametrize(("scarce", "other"), [("x", "y"), ("y", "x")])
def test_a_pod_that_runs_anywhere_leaves_the_model_that_others_insist_on(scarce, other):
    nodes = gpu_node("x", 4, model="x"), gpu_node("y", 4, model="y")
    assert chosen(gpu_pod("new", 1, "1Gi", 1), *nodes, *several(4, 1, 1, [scarce])) == other


def test_pods_that_can_never_run_change_nothing():
    nodes = gpu_node("a", 8), node("b", 64, "256Gi"), pod("resident", 1, nodeName="a")
    hopeless = [*several(4, 8, 1, ["absent"]), gpu_pod("huge", "1e15", "1Gi", 10**18)]
    assert chosen(pod("new", 60), *nodes, *hopeless) == "a"


def test_a_pinned_pod_leaves_the_numa_gap_that_the_common_pods_need():
    nodes = numa_node("a"), numa_node("b")
    residents = pinned("on-a", 8, nodeName="a"), pinned("on-b", 4, nodeName="b")
    waiting = [pinned(f"waiting-{i}", 8) for i in range(8)]
    assert chosen(pinned("new", 4), *nodes, *residents, *waiting) == "b"
    assert chosen(pinned("new", 4), *nodes, *residents, *waiting, strategy=MOST_ALLOCATED) == "a"


@pytest.mark.parametrize("one_by_one", [False, True])
def test_more_gpus_are_put_to_use_than_by_either_plain_strategy(one_by_one):
    nodes, pods = gpu_mix(60, seed=1)

    def gpus(strategy):
        return sum(entry.pod.signature.request(GPU) for entry in Run(nodes, strategy).place(pods, one_by_one))

    assert gpus(PACKING) > max(gpus(SPREADING), gpus(MOST_ALLOCATED))


def test_churn_keeps_no_more_nodes_in_use_than_most_allocated():
    assert churn(PACKING, 20, 250, seed=1) <= churn(MOST_ALLOCATED, 20, 250, seed=1)


@pytest.mark.parametrize("mix", [gpu_mix, numa_mix])
def test_a_long_lived_evaluator_agrees_with_a_fresh_one(mix):
    nodes, pods = mix(18, seed=2)
    run, chance, living = Run(nodes, PACKING), random.Random(2), []
    for each in pods:
        run.cluster.add(each)
        fresh = evaluator_with(PACKING).select(run.cluster.state, run.cluster.entry(each["metadata"]["name"]))
        placed = run.place([each])
        assert placed == ([fresh] if fresh else [])
        living += placed
        if chance.random() < 0.3:
            run.cluster.delete(living.pop(chance.randrange(len(living))).pod.name)


@pytest.mark.parametrize(("mix", "count"), [(gpu_mix, 360), (numa_mix, 18)])
def test_one_row_scores_as_it_does_among_all(mix, count):
    nodes, pods = mix(count, seed=3)
    strategy = PACKING
    run = Run(nodes, strategy)
    placed = run.place(pods[:60])
    cycle = run.evaluator.cycle(run.cluster.state)
    for entry in placed[:3]:
        together = strategy.node_scores(cycle, entry.pod.signature, ALL_ROWS)
        for row in range(len(nodes)):
            assert strategy.node_scores(cycle, entry.pod.signature, row) == {
                rule: each[row] for rule, each in together.items()
            }


def test_the_demand_is_bounded_however_many_signatures_there_are():
    cluster = Cluster(*(gpu_pod(f"pod-{i}", f"{1000 + i}m", "1Gi", 1, [f"model-{i % 100}"]) for i in range(600)))
    (demand,) = DemandTracker(by_numa=False).of(cluster.state)
    assert (demand.resource, len(demand.pods)) == (GPU, MOST_TYPICAL)


def test_scores_are_seldom_thrown_away_as_replicas_arrive():
    strategy = PACKING
    run, epochs = Run([gpu_node("a", 8)], strategy), set()
    for each in several(200, 1, 1):
        run.cluster.add(each)
        epochs.add(strategy.score_epoch(run.evaluator.cycle(run.cluster.state)))
    assert len(epochs) <= (200).bit_length()


def test_a_process_with_other_hashes_chooses_the_same_nodes():
    script = (
        "from tests.plugins.scores.workloads import *; "
        "nodes, pods = gpu_mix(30, 4); print(*(entry.node for entry in Run(nodes, PACKING).place(pods)))"
    )
    nodes, pods = gpu_mix(30, 4)
    unseeded = os.environ | {"PYTHONHASHSEED": "random"}
    theirs = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[3], env=unseeded)
    assert theirs.decode().split() == [entry.node for entry in Run(nodes, PACKING).place(pods)]
