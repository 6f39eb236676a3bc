"""How well and how fast `--scoring pack` places pods, in one process: python -m e2e.bench.packing [TRACE_FOLDER]

The folder is cluster-trace-gpu-v2023/csv of github.com/alibaba/clusterdata. Without it, only synthetic work runs.
"""

import argparse
import csv
import gc
import random
import time
from pathlib import Path
from statistics import median

from shim.sandbox.objects import GPU, node, pod
from tests.plugins.scores.workloads import (
    MODEL,
    MOST_ALLOCATED,
    PACKING,
    SPREADING,
    Run,
    churn,
    gpu_mix,
    gpu_pod,
    numa_mix,
    whole_numa_nodes,
)

STRATEGIES = {"spread": SPREADING, "most allocated": MOST_ALLOCATED, "pack": PACKING}
ARRIVALS = {"all waiting": False, "one by one": True}
SEEDS = (1, 2, 3)


def alibaba(folder):
    """A shared GPU counts as a whole one."""
    with (folder / "openb_node_list_all_node.csv").open() as rows:
        nodes = [
            node(row["sn"], *_size(row), resources={GPU: row["gpu"]}, labels={MODEL: row["model"] or "none"})
            for row in csv.DictReader(rows)
        ]
    with (folder / "openb_pod_list_gpuspec33.csv").open() as rows:
        pods = [
            gpu_pod(
                row["name"], *_size(row), int(row["num_gpu"]), [each for each in row["gpu_spec"].split("|") if each]
            )
            for row in csv.DictReader(rows)
        ]
    return nodes, pods


def _size(row):
    return f"{row['cpu_milli']}m", f"{row['memory_mib']}Mi"


def _shuffled(pods, seed):
    return random.Random(seed).sample(pods, len(pods))


def show_gpus(title, nodes, pods):
    print(f"\n{title}: GPUs and multi-GPU pods placed")
    for name, strategy in STRATEGIES.items():
        for arrival, one_by_one in ARRIVALS.items() if strategy is PACKING else [("", False)]:
            sizes = [entry.pod.signature.request(GPU) for entry in Run(nodes, strategy).place(pods, one_by_one)]
            print(f"  {name:15}{arrival:12}{sum(sizes):6}{sum(size > 1 for size in sizes):5}", flush=True)


def trace(folder):
    nodes, pods = alibaba(folder)
    show_gpus("Alibaba, in order", nodes, pods)
    for seed in SEEDS:
        show_gpus(f"Alibaba, shuffle {seed}", nodes, _shuffled(pods, seed))


def synthetic(_folder):
    for seed in SEEDS:
        show_gpus(f"Synthetic mix {seed}, 1,800 GPUs", *gpu_mix(300, seed))


def numa(_folder):
    print("\nNUMA nodes left whole, of 400, at about 60% load")
    for name, strategy in STRATEGIES.items():
        runs = []
        for seed in SEEDS:
            nodes, pods = numa_mix(200, seed)
            runs.append(Run(nodes, strategy))
            runs[-1].place(pods, one_by_one=True)
        print(f"  {name:15}", *(f"{whole_numa_nodes(run):6}" for run in runs), flush=True)


def nodes_in_use(_folder):
    for title, gpus in (("CPU pods", False), ("GPU and CPU pods", True)):
        print(f"\nMean nodes in use under churn, of 200: {title}")
        for name, strategy in STRATEGIES.items():
            print(f"  {name:15}", *(f"{churn(strategy, 200, 2000, seed, gpus):6.1f}" for seed in SEEDS), flush=True)


def speed(folder):
    plain = [node(f"node-{i}", 32, "128Gi") for i in range(5000)]
    with_gpus = [node(f"node-{i}", 64, "256Gi", resources={GPU: 8}) for i in range(5000)]
    sizes = [(f"pod-{i}", f"{1000 + i * 7 % 9973}m", f"{2000 + i}Mi") for i in range(1500)]
    workloads = {
        "replicas": (plain, [pod(name, "100m", "500Mi") for name, *_ in sizes]),
        "distinct": (plain, [pod(*size) for size in sizes]),
        "GPU replicas": (with_gpus, [gpu_pod(name, 4, "16Gi", 1) for name, *_ in sizes]),
        "GPU distinct": (with_gpus, [gpu_pod(*size, 1) for size in sizes]),
    } | ({"Alibaba": alibaba(folder)} if folder else {})
    print("\nPods planned per CPU second (median of three): spread, pack, ratio")
    for name, (nodes, pods) in workloads.items():
        for arrival, one_by_one in ARRIVALS.items():
            rounds = [[_rate(nodes, pods, each, one_by_one) for each in (SPREADING, PACKING)] for _ in range(3)]
            spread, pack = map(median, zip(*rounds, strict=True))
            print(f"  {name:15}{arrival:12}{spread:7.0f}{pack:7.0f}{pack / spread:6.2f}", flush=True)


def _rate(nodes, pods, strategy, one_by_one):
    run = Run(nodes, strategy, time.process_time)
    run.place(pods, one_by_one)
    return len(pods) / run.planning_seconds


def main():
    parts = {part.__name__: part for part in (trace, synthetic, numa, nodes_in_use, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="where the trace's CSV files are")
    parser.add_argument("--only", choices=parts, action="append")
    options = parser.parse_args()
    gc.disable()  # the scheduler freezes the collector, which would otherwise walk the manifests again and again
    for name in options.only or parts:
        if options.folder or name != "trace":
            parts[name](options.folder)


if __name__ == "__main__":
    main()
