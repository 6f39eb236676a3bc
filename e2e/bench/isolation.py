"""What one tenant's load costs another: python -m e2e.bench.isolation [LOAD]...

The namespace `quiet` creates 25 pods a second while `noisy`, in another queue, does its worst: see noisy_loads.py.
"""

import argparse
import gc
import resource
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import count, pairwise
from statistics import quantiles

from e2e.bench.contest import Binds, cpu_seconds, resident_mib
from e2e.bench.noisy_loads import FEW, LOADS, MANY, declarer, fleet_node, fleet_slice
from e2e.support import wait_for
from e2e.support.cluster import Sandbox
from e2e.support.proxy import FaultProxy
from e2e.support.scheduler import Scheduler
from e2e.support.wipe import Baseline
from e2e.support.workloads import pod_group_definition
from shim.kube.errors import ApiError
from shim.model.resources import POD_GROUPS
from shim.sandbox.devices import device_class
from shim.sandbox.objects import namespace, pod

ADDRESS_SPACE = 4 * 2**30
STARTS = 2
QUEUES = """
partitions:
- name: default
  placementrules: [{name: tag, value: namespace}]
  queues: [{name: root, submitacl: "*", queues: [{name: quiet}, {name: noisy}]}]
"""
MOST = {"p99 ms": 250, "Lease gap s": 2.5, "memory x": 1.1, "ready x": 1.5}
"""A renewal is due every 2 s. The time to start varies by a third from run to run."""
MOST_ON_MANY_NODES = MOST | {"memory x": 1.3, "ready x": 2}
"""Those loads have up to 7,000 pods. A restart lists them, and what outlives them keeps some of their pages."""


class Trial:
    def __init__(self, sandbox, nodes, proxy, exits):
        self.api, self.nodes, self.proxy = sandbox.api, nodes, proxy
        self.baseline = Baseline(sandbox.etcd)
        self._sandbox, self._exits, self._serial = sandbox, exits, count()
        self._binds = Binds(self.api, labelSelector="measured")
        exits.callback(self._binds.close)

    def measure(self, steps, seconds, only_waits):
        leader = self._start()
        ready = None if only_waits else self._time_to_ready(leader)
        self._probe(until=lambda: len(self._binds.times) >= 10)
        memory = resident_mib(leader)
        next(steps)
        cpu = cpu_seconds(leader)
        with ThreadPoolExecutor(2) as threads:
            leases, end = self.api.watch("Lease", fieldSelector="metadata.name=shim-scheduler"), time.time() + seconds
            renewals = threads.submit(lambda: [*(time.monotonic() for _ in leases), time.monotonic()])
            acting = threads.submit(next, steps, None)
            try:
                waits = self._probe(until=lambda: acting.done() and time.time() > end)
            finally:
                leases.close()
            acting.result()
        cuts = quantiles(waits, n=100, method="inclusive")
        figures = {
            "pods": len(waits),
            "p50 ms": round(cuts[49]),
            "p99 ms": round(cuts[98]),
            "max ms": round(max(waits)),
            "Lease gap s": round(max(b - a for a, b in pairwise(renewals.result())), 1),
            "CPU s": round(cpu_seconds(leader) - cpu, 1),
            "log lines": len(leader.logs().splitlines()),
        }
        if only_waits:
            return figures
        ready_again = self._time_to_ready(leader)
        self._clear()
        end = time.time() + 5
        self._probe(until=lambda: time.time() > end or resident_mib(leader) <= MOST["memory x"] * memory)
        return figures | {"memory x": round(resident_mib(leader) / memory, 2), "ready x": round(ready_again / ready, 2)}

    def in_parallel(self, function, items):
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(function, items))

    def await_binds(self, names):
        """One after another, because lists or a second watch would slow the API server and this process."""
        for name in names:
            wait_for(
                lambda name=name: self.api.get("Pod", name, "noisy")["spec"].get("nodeName"), 120, f"{name}'s bind"
            )

    def await_message(self, name, text, or_bind=False):
        def is_told():
            found = self.api.get("Pod", name, "noisy")
            told = any(text in each.get("message", "") for each in found["status"].get("conditions", ()))
            return told or (or_bind and found["spec"].get("nodeName"))

        wait_for(is_told, 120, f"{name} is told {text!r}")

    def place_quiet_gang(self):
        self.api.create(declarer("gang", 3, "quiet"))
        wait_for(lambda: self.api.get("Pod", "gang", "quiet")["spec"].get("nodeName"), timeout=3)

    def _clear(self):
        def delete(each):
            with suppress(ApiError):  # the scheduler deletes placeholders too
                self.api.delete("Pod", each["metadata"]["name"], each["metadata"]["namespace"])

        while pods := self.api.list("Pod"):
            self.in_parallel(delete, pods)  # one request for a large collection would time out
        for kind in (b"resourcequotas", b"resourceclaims", b"scheduling.x-k8s.io"):
            self.baseline.restore(under=b"/registry/%s/" % kind)
        if self.proxy:
            self.proxy.heal()

    def _time_to_ready(self, leader):
        """Of another scheduler, which lists all that a restart would. It is the best of a few, as starts vary."""
        times = []
        for _ in range(STARTS):
            leader.signal(signal.SIGSTOP)  # as in a restart, it takes no CPU time from its successor
            began = time.monotonic()
            self._start().kill()
            times.append(time.monotonic() - began)
            leader.signal(signal.SIGCONT)
            time.sleep(0.2)  # it renews its Lease
        return min(times)

    def _start(self):
        sandbox, log = self._sandbox, self._sandbox.folder / f"shim-{next(self._serial)}.log"
        log.unlink(missing_ok=True)
        scheduler = Scheduler((self.proxy or sandbox).kubeconfig, log, ["--queues", sandbox.folder / "queues.yaml"])
        self._exits.callback(scheduler.kill)
        resource.prlimit(scheduler.pid, resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
        while not scheduler.ready():
            assert scheduler.running(), log.read_text()
            time.sleep(0.02)
        return scheduler

    def _probe(self, until):
        """Milliseconds from the reply to each creation until the bind. A pod that stays unbound counts its wait."""
        created, bound = {}, self._binds.times
        while not until():
            name = f"q{time.monotonic_ns()}"
            self.api.create(pod(name, "10m", namespace="quiet", labels={"measured": "true"}))
            created[name] = time.monotonic()
            time.sleep(0.04)
        with suppress(AssertionError):
            wait_for(lambda: created.keys() <= bound.keys(), timeout=2)
        return [1000 * max(bound.get(name, time.monotonic()) - at, 0) for name, at in created.items()]


class Fleet:
    """It only grows, so the loads run from the smallest cluster to the largest."""

    def __init__(self, api):
        self._api, self._nodes, self._slices = api, 0, 0

    def grow(self, nodes, devices):
        slices = nodes if devices else self._slices
        self._api.create_many(map(fleet_node, range(self._nodes, nodes)))
        self._api.create_many(map(fleet_slice, range(self._slices, slices)))
        self._nodes, self._slices = nodes, slices


def run(sandbox, fleet, name, args):
    """Prints the load's figures. False if one is over its limit."""
    load = LOADS[name]
    fleet.grow(nodes := args.nodes or load.nodes, load.devices)
    with ExitStack() as exits:
        trial = Trial(sandbox, nodes, exits.enter_context(FaultProxy(sandbox)) if load.faults else None, exits)
        try:
            figures = trial.measure(load.steps(trial), args.seconds, args.only_waits)
            limits = MOST_ON_MANY_NODES if load.nodes == MANY else MOST
            over = [key for key, most in limits.items() if figures.get(key, 0) > most]
        except AssertionError as error:
            figures, over = {}, [str(error)]
    trial.baseline.restore()
    wait_for(lambda: not sandbox.api.list("Pod", resourceVersion="0", limit="1"))
    gc.collect()
    cells = ", ".join(f"{key} {value:g}" for key, value in figures.items())
    print(f"{name:19}{cells}", *(["  OVER:", ", ".join(over)] if over else []), flush=True)
    return not over


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loads", nargs="*", metavar="LOAD", help=", ".join(LOADS))
    parser.add_argument("--seconds", type=float, default=5, help="the least time for which each load is measured")
    parser.add_argument("--nodes", type=int, help=f"for every load; otherwise {FEW} or {MANY}, as each says")
    parser.add_argument("--only-waits", action="store_true", help="skip the restart and the memory, which take longest")
    args = parser.parse_args()
    if unknown := set(args.loads) - LOADS.keys():
        parser.error(f"no such load: {', '.join(sorted(unknown))}")
    sys.setswitchinterval(0.0005)  # or the threads that make the load would delay those that measure it
    gc.disable()  # its pauses in this process would count as waits
    with Sandbox() as sandbox:
        (sandbox.folder / "queues.yaml").write_text(QUEUES)
        sandbox.api.create_many([namespace("quiet"), namespace("noisy"), device_class(), pod_group_definition()])
        wait_for(lambda: sandbox.api.lists(POD_GROUPS))
        fleet, names = (
            Fleet(sandbox.api),
            sorted(args.loads or LOADS, key=lambda name: (LOADS[name].nodes, LOADS[name].devices)),
        )
        held = [run(sandbox, fleet, name, args) for name in names]
    sys.exit(not all(held))
