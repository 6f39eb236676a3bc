"""The planner alone, with no API server: python -m e2e.bench.planning [NAME]..."""

import gc
import sys
import time
from statistics import median

from e2e.bench import workloads
from shim.framework.profile import profile_of
from shim.framework.settings import Settings
from shim.planner.planner import Planner
from shim.sandbox.objects import node
from tests.cluster import Cluster

NODES, PODS = 5000, 10_000
SLICE = 128


def rate(existing, pods, queues=None, pack=False):
    """Pods placed for each second of CPU time, in the slices of the live scheduler. The median of three."""
    cluster = Cluster(*existing, queues=queues, settings=Settings(pack=pack))
    cluster.add(*pods)
    gc.collect()
    gc.freeze()
    start = cluster.state
    return round(median(_plan_all(start) for _ in range(3)))


def _plan_all(state):
    planner, waiting, began = Planner(profile_of(state)), len(state.pending), time.process_time()
    planner.update(state, state.pending, 0)
    while planner.has_work:
        state = planner.plan(state, 0, lambda decisions: decisions >= SLICE).state.fork()
        planner.requeue(state, 0)
    return (waiting - len(state.pending)) / (time.process_time() - began)


def snapshot():
    """Microseconds for a private copy of 10,000 nodes, after one has changed."""
    cluster, times = Cluster(*workloads.fleet(10_000)), []
    for number in range(200):
        cluster.add(node("node-0", 32 + number))
        began = time.perf_counter()
        cluster.context.snapshot().fork()
        times.append(time.perf_counter() - began)
    return f"{median(times) * 1e6:.0f} µs"


def _on_fleet(make, count=PODS, pack=False):
    return lambda: f"{rate(workloads.fleet(NODES), make(count), pack=pack)} pods/s"


def _in_queues(leaves):
    return lambda: (
        f"{rate(workloads.fleet(NODES), workloads.in_queues(PODS, leaves), workloads.queue_file(leaves))} pods/s"
    )


def _beside(others, make):
    return lambda: f"{rate([*workloads.fleet(NODES), *others()], make(3000))} pods/s"


def _full():
    return workloads.running(150_000, NODES)


BENCHMARKS = {
    "snapshot": snapshot,
    "basic": _on_fleet(workloads.basic),
    "distinct": _on_fleet(workloads.distinct),
    "basic-packed": _on_fleet(workloads.basic, pack=True),
    "distinct-packed": _on_fleet(workloads.distinct, pack=True),
    "constrained": _on_fleet(workloads.constrained, 3000),
    "aligned": lambda: f"{rate(workloads.numa_fleet(1000), workloads.aligned(6000))} pods/s",
    "1-queue": _in_queues(1),
    "1000-queues": _in_queues(1000),
    "basic-beside-150000": _beside(_full, workloads.basic),
    "constrained-beside-150000": _beside(_full, workloads.constrained),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or BENCHMARKS:
        print(f"{name:28}{BENCHMARKS[name]()}", flush=True)
