"""Bursts of pods, beside the real kube-scheduler: python -m e2e.bench.race [WORKLOAD]...

Each run has a fresh control plane. The rate is from the first bind until the last `Scheduled` event has been written.
CPU time and memory are from the start of the process until then.
"""

import argparse
import time
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import NamedTuple

from e2e.bench import workloads
from e2e.bench.contest import CEILING, KUBE, PACK, SHIM, alternate, cpu_seconds, peak_mib, start
from e2e.bench.prepared import prepared
from e2e.support import events, overcommitted
from e2e.support.checks import misallocated_devices
from shim.model.resources import EVENTS
from shim.sandbox import devices
from shim.sandbox.objects import pod

CONTESTANTS = KUBE, SHIM, PACK, CEILING
RATE = "pods/s"
LONGEST_SECONDS = 900
FASTEST_EVENTS = 5000
"""A second. Counting them takes the servers' time, so it is done no sooner than all could be there."""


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


class Workload(NamedTuple):
    make: Callable
    """From the nodes and a number of pods, all that exists beforehand and the pods."""
    nodes: int
    pods: int
    contestants: tuple[str, ...] = KUBE, SHIM


WORKLOADS = {
    "basic": Workload(plain(workloads.basic), 5000, 10_000, CONTESTANTS),
    "distinct": Workload(plain(workloads.distinct), 5000, 10_000, CONTESTANTS),
    "constrained": Workload(plain(workloads.constrained), 5000, 3000, (KUBE, SHIM, CEILING)),
    "small": Workload(plain(workloads.basic), 100, 10_000, (KUBE, SHIM, CEILING)),
    "dra": Workload(dra, 2000, 300),
}


def race(make_sandbox, count, contestant):
    with make_sandbox() as sandbox:
        api = sandbox.api
        # Only for the first bind: a watch of them all would take the contestants' CPU time.
        binds = api.watch("Pod", fieldSelector="spec.nodeName!=", timeoutSeconds=LONGEST_SECONDS)
        process = start(sandbox, contestant)
        assert next(iter(binds), None), process.logs()
        first, servers = time.time(), sandbox.cpu_seconds()
        while (missing := count - _events_written(api)) > 0:
            assert process.running() and time.time() < first + LONGEST_SECONDS, process.logs()
            time.sleep(max(missing / FASTEST_EVENTS, 0.03))
        seconds, servers = time.time() - first, sandbox.cpu_seconds() - servers
        cpu, mib = cpu_seconds(process), peak_mib(process)
        process.kill()
        bound = [datetime.fromisoformat(each["eventTime"]).timestamp() for each in events(api, "Scheduled")]
        assert len(bound) == count
        if contestant in (SHIM, PACK):
            assert not overcommitted(api)
            assert not (api.serves(devices.API) and api.list("DeviceClass") and misallocated_devices(api))
        return {
            RATE: round(count / seconds),
            "binds/s": round(count / (max(bound) - first)),
            "CPU s": round(cpu, 1),
            "servers' CPU s": round(servers, 1),
            "MiB": round(mib),
        }


def _events_written(api):
    page = api.json("GET", f"{EVENTS.path('default')}?limit=1")
    return len(page["items"]) + page["metadata"].get("remainingItemCount", 0)


def run(name, workload, rounds):
    with prepared(*workload.make(workloads.fleet(workload.nodes), workload.pods)) as make_sandbox:
        medians = alternate(name, partial(race, make_sandbox, workload.pods), workload.contestants, rounds)
    for who, rival in (SHIM, CEILING), (PACK, SHIM):
        if who in medians and rival in medians:
            print(f"{name:12}{who:16}{medians[who][RATE] / medians[rival][RATE]:.2f} of the rate of {rival}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--nodes", type=int)
    parser.add_argument("--pods", type=int)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--only", dest="contestants", action="append", choices=CONTESTANTS, help="may be repeated")
    args = parser.parse_args()
    if unknown := set(args.workloads) - WORKLOADS.keys():
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    given = {key: value for key, value in vars(args).items() if value and key in Workload._fields}
    for name in args.workloads or WORKLOADS:
        run(name, WORKLOADS[name]._replace(**given), args.rounds)
