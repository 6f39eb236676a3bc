"""Memory and the ledger under steady churn of pods and nodes: python -m e2e.bench.soak [--minutes 20]

Exits with 1 if a total differs from a recount, a node is overcommitted, or the scheduler meets a fault of its own.
"""

import argparse
import itertools
import random
import sys
import time
from collections import deque
from contextlib import suppress

from e2e.support import misallocated, overcommitted
from e2e.support.cluster import Sandbox
from e2e.support.kubelet import Kubelet
from e2e.support.scheduler import Scheduler
from e2e.support.workloads import gang
from shim.kube.errors import ApiError
from shim.sandbox.objects import HOST, pod, priority_class
from tests.numa.machines import machine
from tests.numa_hosts import host, pinned

NODES, JOBS = 50, 200
"""Alive at any time. Together the jobs nearly fill the nodes."""
JOBS_PER_SECOND, JOBS_PER_NEW_NODE = 10, 20
SAMPLES = 20


def job(name, chance):
    """Every job has names, labels and selectors of its own, so that whatever is kept by them shows as growth."""
    labels = {"job": name}
    apart = [{"topologyKey": HOST, "labelSelector": {"matchLabels": labels}}]
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}}
    kinds = [
        [pod(name, 2, f"{chance.randrange(1, 1000)}Mi", labels=labels)],
        [pinned(name, chance.choice((2, 4)), labels=labels)],
        [pod(f"{name}-{number}", 2, labels=labels, affinity=affinity) for number in range(2)],
        gang(name, 4, 2),
        gang(name, 3, 2)[:1],  # with placeholders for the rest
        [pod(name, 12, labels=labels, priorityClassName="high")],
        [pod(name, 1000, labels=labels)],
    ]
    return chance.choices(kinds, (8, 3, 3, 2, 1, 1, 1))[0]


class Churn:
    def __init__(self, api):
        self._api, self._chance, self._serial = api, random.Random(1), itertools.count()
        self._nodes, self._jobs = deque(), deque()
        api.create(priority_class("high", 100))
        for number in range(NODES):
            self._add_node(f"first-{number}")

    def step(self):
        number = next(self._serial)
        self._jobs.append([self._api.create(each) for each in job(f"job-{number}", self._chance)])
        if len(self._jobs) > JOBS:
            self._delete(self._jobs.popleft())
        if number % JOBS_PER_NEW_NODE == 0:
            self._add_node(f"node-{number}")
            self._api.delete("Node", old := self._nodes.popleft())
            self._delete(self._api.list("Pod", fieldSelector=f"spec.nodeName={old}"))

    def _add_node(self, name):
        self._api.create(host(machine(8, 8), name, cpu=16))
        self._nodes.append(name)

    def _delete(self, pods):
        for each in pods:
            with suppress(ApiError):  # preempted, or gone with its node
                self._api.delete("Pod", each["metadata"]["name"])


def sample(api, scheduler, minute):
    megabytes = scheduler.metric("process_resident_memory_bytes") / 2**20
    bound = scheduler.metric("scheduler_schedule_attempts_total", result="scheduled")
    placed, waiting = scheduler.metric("scheduler_cache_size", type="pods"), scheduler.metric("scheduler_pending_pods")
    faults = [*scheduler.discrepancies(), *overcommitted(api), *misallocated(api)]
    if scheduler.metric("shim_internal_errors_total"):
        faults.append(f"a fault of the scheduler's own:\n{scheduler.logs()[-4000:]}")
    print(f"{minute:6.1f} {megabytes:7.1f} {bound:7.0f} {placed:7.0f} {waiting:7.0f}", *faults or ["ok"], flush=True)
    return megabytes, faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    minutes = parser.parse_args().minutes
    with Sandbox() as sandbox, Kubelet(sandbox.api):
        churn, scheduler = Churn(sandbox.api), Scheduler(sandbox.kubeconfig, sandbox.folder / "scheduler.log")
        scheduler.wait_until(scheduler.ready)
        print("minute     MiB   binds  placed waiting recount")
        began, samples = time.monotonic(), []
        for number in range(1, SAMPLES + 1):
            while (now := time.monotonic()) < began + 60 * minutes * number / SAMPLES:
                churn.step()
                time.sleep(max(now + 1 / JOBS_PER_SECOND - time.monotonic(), 0))
            samples.append(sample(sandbox.api, scheduler, (now - began) / 60))
        scheduler.stop()
    print(f"Memory grew by {samples[-1][0] - samples[SAMPLES // 2 - 1][0]:.1f} MiB in the second half")
    sys.exit(any(faults for _, faults in samples))


if __name__ == "__main__":
    main()
