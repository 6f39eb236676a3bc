"""Bursts of pods on 5,000 nodes, beside the real kube-scheduler: python -m e2e.bench.race [WORKLOAD]...

Each run has a fresh control plane. The rate is from the first bind to the last. CPU time and memory are the whole
process's, from its start until the last `Scheduled` event has been written.
"""

import argparse
import time
from functools import partial

from e2e.bench import workloads
from e2e.bench.contest import CEILING, KUBE, SHIM, Binds, alternate, cpu_seconds, peak_mib, start
from e2e.support import overcommitted, wait_for
from e2e.support.cluster import Sandbox

WORKLOADS = {
    "basic": partial(workloads.basic, 10_000),
    "distinct": partial(workloads.distinct, 10_000),
    "constrained": partial(workloads.constrained, 3000),
}


def race(nodes, pods, contestant):
    with Sandbox() as sandbox:
        api = sandbox.api
        api.create_many(nodes)
        api.create_many(pods)
        binds, process = Binds(api), start(sandbox, contestant)
        binds.wait(len(pods))
        first, last = min(binds.times.values()), max(binds.times.values())
        if contestant != CEILING:
            wait_for(lambda: _events(api) >= len(pods), timeout=300)
        figures = {
            "pods/s": round(len(pods) / (last - first)),
            "pods/s to the last event": round(len(pods) / (time.monotonic() - first)),
            "CPU s": round(cpu_seconds(process), 1),
            "MiB": round(peak_mib(process)),
        }
        process.kill()
        assert not overcommitted(api)
        return figures


def _events(api):
    page = api.json("GET", "/apis/events.k8s.io/v1/namespaces/default/events?limit=1")
    return len(page["items"]) + page["metadata"].get("remainingItemCount", 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=(SHIM, KUBE, CEILING))
    args = parser.parse_args()
    for name in args.workloads or WORKLOADS:
        contestants = [args.only] if args.only else [KUBE, SHIM]
        alternate(name, partial(race, workloads.fleet(args.nodes), WORKLOADS[name]()), contestants, args.rounds)
