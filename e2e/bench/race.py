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
from e2e.support.checks import misallocated_devices
from e2e.support.cluster import Sandbox
from shim.sandbox import devices
from shim.sandbox.objects import pod


def dra(nodes, count):
    """Eight GPUs a node, behind a DRA driver. Each pod claims one or two through a selector."""

    def gpus(host):
        attributes = ({"uuid": f"{host}-{i}", "resource.kubernetes.io/pcieRoot": f"pci{i // 2}"} for i in range(8))
        return [
            devices.device(f"d{i}", each, capacity={"memory": {"value": "80Gi"}}) for i, each in enumerate(attributes)
        ]

    large = f"device.capacity['{devices.DRIVER}'].memory.compareTo(quantity('40Gi')) >= 0"
    slices = [devices.device_slice(name, gpus(name)) for name in (each["metadata"]["name"] for each in nodes)]
    claims = [devices.device_claim(f"claim-{i}", devices.request(where=large, count=1 + i % 2)) for i in range(count)]
    pods = [pod(f"pod-{i}", *workloads.SMALL, resourceClaims=devices.claims(f"claim-{i}")) for i in range(count)]
    return [*nodes, devices.device_class(), *slices, *claims], pods


def plain(make):
    return lambda nodes, count: (nodes, make(count))


WORKLOADS = {
    "basic": (plain(workloads.basic), 10_000),
    "distinct": (plain(workloads.distinct), 10_000),
    "constrained": (plain(workloads.constrained), 3000),
    "dra": (dra, 3000),
}
"""From the nodes and a number of pods, all that exists beforehand and the pods. Then the usual number."""


def race(surroundings, pods, contestant):
    with Sandbox() as sandbox:
        api = sandbox.api
        api.create_many(surroundings)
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
        assert not (api.serves(devices.API) and misallocated_devices(api))
        return figures


def _events(api):
    page = api.json("GET", "/apis/events.k8s.io/v1/namespaces/default/events?limit=1")
    return len(page["items"]) + page["metadata"].get("remainingItemCount", 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=(SHIM, KUBE, CEILING))
    args = parser.parse_args()
    for name in args.workloads or WORKLOADS:
        contestants = [args.only] if args.only else [KUBE, SHIM]
        make, pods = WORKLOADS[name]
        alternate(name, partial(race, *make(workloads.fleet(args.nodes), args.pods or pods)), contestants, args.rounds)
