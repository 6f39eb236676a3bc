"""Latency, preemption, a hopeless backlog and Kubernetes' size limit: python -m e2e.bench.live [NAME]..."""

import argparse
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from statistics import quantiles

import uvloop

from e2e.bench import workloads
from e2e.bench.ceiling import discard_pods
from e2e.bench.contest import KUBE, SHIM, Binds, alternate, cpu_seconds, peak_mib, start
from e2e.bench.prepared import create_quickly
from e2e.support import wait_for
from e2e.support.cluster import Sandbox
from e2e.support.scheduler import Scheduler
from shim.sandbox.objects import pod, priority_class

NODES = 5000
MEASURED = {"measured": "true"}


def _one_by_one(api, binds, prefix, count, pause=0.02):
    """Milliseconds from just before each pod's creation until our watch shows it bound."""
    waits = []
    for number in range(count):
        name, began = f"{prefix}-{number}", time.monotonic()
        api.create(pod(name, *workloads.SMALL, labels=MEASURED))
        while name not in binds.times:
            assert binds.arrived.wait(300)
            binds.arrived.clear()
        waits.append(1000 * (binds.times[name] - began))
        api.delete("Pod", name)
        time.sleep(pause)
    return waits


def _percentiles(waits):
    cuts = quantiles(waits, n=100)
    return {"p50 ms": round(cuts[49], 1), "p99 ms": round(cuts[98], 1)}


def latency(sandbox, rounds):
    """One pod at a time on an idle cluster."""
    binds = Binds(sandbox.api)

    def trial(contestant):
        process, prefix = start(sandbox, contestant), f"t{len(binds.times)}"
        _one_by_one(sandbox.api, binds, f"{prefix}-warm", 20)
        waits = _one_by_one(sandbox.api, binds, prefix, 300)
        process.kill()
        _free_lease(sandbox.api)
        return _percentiles(waits)

    alternate("latency", trial, (KUBE, SHIM), rounds)


def preemption(sandbox, rounds):
    """1,000 pods that each need one victim, on nodes that four pods fill. Victims have no grace period."""
    api, serial = sandbox.api, iter(range(10**9))
    api.create(priority_class("urgent", 1000))

    def filler(node):
        return pod(f"filler-{next(serial)}", 8, nodeName=node, terminationGracePeriodSeconds=0)

    def trial(contestant):
        process, prefix = start(sandbox, contestant), f"t{next(serial)}"
        binds = Binds(api, labelSelector="measured")  # for one trial: the clearing up would overrun it
        api.create(pod(f"{prefix}-warm", labels=MEASURED))
        binds.wait(1)
        began = time.monotonic()
        api.create_many(pod(f"{prefix}-{i}", 8, labels=MEASURED, priorityClassName="urgent") for i in range(1000))
        binds.wait(1 + 1000)
        figures = {"seconds": round(time.monotonic() - began, 1)}
        binds.close()
        process.kill()
        _free_lease(api)
        api.request("DELETE", "/api/v1/namespaces/default/pods?labelSelector=measured&gracePeriodSeconds=0")
        fill()
        return figures

    def fill():
        there = Counter(each["spec"]["nodeName"] for each in api.list("Pod"))
        api.create_many([filler(name) for i in range(NODES) for name in [f"node-{i}"] * (4 - there[f"node-{i}"])])

    fill()
    alternate("preemption", trial, (KUBE, SHIM), rounds)


def backlog(sandbox, _rounds):
    """Ten pods a second come and go, first alone and then beside 10,000 that fit nowhere."""
    api, binds = sandbox.api, Binds(sandbox.api)
    scheduler = _scheduler(sandbox)

    def churn(prefix):
        cpu, writes, began = cpu_seconds(scheduler), _status_writes(api), time.monotonic()
        waits = _one_by_one(api, binds, prefix, 400, pause=0.08)
        share = 100 * (cpu_seconds(scheduler) - cpu) / (time.monotonic() - began)
        return {"% of a core": round(share, 1), "status writes": _status_writes(api) - writes, **_percentiles(waits)}

    print("backlog     none", churn("alone"), flush=True)
    api.create_many(workloads.too_large(10_000))
    wait_for(lambda: _status_writes(api) >= 10_000 and not scheduler.metric("shim_events_waiting"), timeout=600)
    print("backlog     10,000", churn("beside"), flush=True)
    scheduler.kill()


def limit(sandbox, rounds):
    """From the start of the process to ready, with 150,000 bound pods."""
    create_quickly(sandbox, workloads.running(30 * NODES, NODES))

    def trial(contestant):
        began = time.monotonic()
        if contestant != SHIM:
            uvloop.run(discard_pods(sandbox.kubeconfig))
            return {"seconds": round(time.monotonic() - began, 1)}
        scheduler = _scheduler(sandbox)
        seconds, cpu, mib = time.monotonic() - began, cpu_seconds(scheduler), peak_mib(scheduler)
        scheduler.stop()
        return {"seconds": round(seconds, 1), "CPU s": round(cpu, 1), "MiB": round(mib)}

    alternate("still", trial, ("list only", SHIM), rounds)
    with _one_pod_changing(sandbox.api, "service-0-0"):
        alternate("changing", trial, ("list only", SHIM), rounds)


@contextmanager
def _one_pod_changing(api, name):
    """With etcd 3.4, the API server takes a list's pages from its cache only after some pod has changed."""
    done = threading.Event()

    def change():
        while not done.wait(1):
            api.patch("Pod", name, {"metadata": {"annotations": {"changed": str(time.time())}}})

    with ThreadPoolExecutor(1) as thread:
        changing = thread.submit(change)
        try:
            yield
        finally:
            done.set()
            changing.result()


def _scheduler(sandbox):
    scheduler = Scheduler(sandbox.kubeconfig, sandbox.folder / "shim.log")
    scheduler.wait_until(scheduler.ready, timeout=600)
    return scheduler


def _free_lease(api):
    if api.find("Lease", "shim-scheduler"):
        api.delete("Lease", "shim-scheduler")


def _status_writes(api):
    lines = api.request("GET", "/metrics").decode().splitlines()
    wanted = ("apiserver_request_total{", 'resource="pods"', 'subresource="status"')
    return sum(int(line.rpartition(" ")[2]) for line in lines if all(part in line for part in wanted))


BENCHMARKS = {each.__name__: each for each in (latency, preemption, backlog, limit)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    for name in args.names or BENCHMARKS:
        print(BENCHMARKS[name].__doc__, file=sys.stderr)
        with Sandbox() as sandbox:
            create_quickly(sandbox, workloads.fleet(NODES))
            BENCHMARKS[name](sandbox, args.rounds)
