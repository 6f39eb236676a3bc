"""What one tenant's load costs another: python -m e2e.bench.isolation [LOAD]...

The namespace `quiet` creates 25 pods a second while `noisy`, in another queue, does its worst. To add a load, write a
function under `@load`. It gets a `Trial`, and what it does before its `yield` is not measured.
"""

import argparse
import gc
import json
import os
import resource
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import count, pairwise
from statistics import quantiles

from e2e.bench import workloads
from e2e.bench.contest import Binds, cpu_seconds, resident_mib
from e2e.support import wait_for
from e2e.support.cluster import Sandbox
from e2e.support.proxy import Fault, FaultProxy
from e2e.support.scheduler import Scheduler
from shim.kube.errors import ApiError
from shim.model.membership import TASK_GROUP_NAME, TASK_GROUPS
from shim.sandbox.objects import HOST, container, manifest, namespace, pod

NODES = 300
ADDRESS_SPACE = 4 * 2**30
QUEUES = """
partitions:
- name: default
  placementrules: [{name: tag, value: namespace}]
  queues: [{name: root, submitacl: "*", queues: [{name: quiet}, {name: noisy}]}]
"""
REQUIRED, PREFERRED = (f"{word}DuringSchedulingIgnoredDuringExecution" for word in ("required", "preferred"))
MOST = {"p99 ms": 250, "Lease gap s": 2.5, "memory x": 1.1, "ready x": 1.5}
"""A renewal is due every 2 s. The time to start varies by a third from run to run."""
LOADS = {}


def load(function=None, *, faults=False):
    """With `faults`, the scheduler's requests go through `trial.proxy`."""

    def register(function):
        LOADS[function.__name__.replace("_", "-")] = function, faults

    return register(function) if function else register


def noisy(name, cpu="1m", *more, **fields):
    return pod(name, cpu, *more, namespace="noisy", **fields)


def term(selector, key=HOST, **fields):
    return {"topologyKey": key, "labelSelector": selector, **fields}


def shunning(name, terms, **fields):
    absent = ({"matchExpressions": [{"key": f"{name}-{i}", "operator": "DoesNotExist"}]} for i in range(terms))
    preferred = [{"weight": 1, "podAffinityTerm": term(each, namespaceSelector={})} for each in absent]
    return noisy(name, affinity={"podAntiAffinity": {PREFERRED: preferred}}, **fields)


def declarer(name, members, where="noisy", **group):
    groups = [{"name": "g", "minMember": members, "minResource": {"cpu": "1m"}, **group}]
    notes = {TASK_GROUP_NAME: "g", TASK_GROUPS: json.dumps(groups)}
    return pod(name, "1m", namespace=where, labels={"applicationId": name}, annotations=notes)


@load
def idle(_trial):
    yield


@load
def required_terms(trial):
    yield
    terms = [term({"matchLabels": {f"k{i}": "v"}}, "z") for i in range(9000)]
    trial.api.create(noisy("p", affinity={"podAffinity": {REQUIRED: terms}}))


@load
def spread_keys(trial):
    yield
    rule = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    rules = [term({"matchLabels": {"a": "b"}}, f"k{i}", **rule) for i in range(1100)]
    trial.api.create(noisy("p", labels={"a": "b"}, topologySpreadConstraints=rules))


@load
def preferred_terms(trial):
    trial.api.create_many(noisy(f"r{i}", labels={"id": f"r{i}"}, nodeName=f"node-{i % NODES}") for i in range(1000))
    yield
    trial.api.create(shunning("p", 1000))


@load
def running_terms(trial):
    yield
    for i in range(4):
        trial.api.create(shunning(f"p{i}", 3000, nodeName=f"node-{i}"))


@load
def job_per_node(trial):
    def member(job, number):
        others = [{"key": "job", "operator": "Exists"}, {"key": "job", "operator": "NotIn", "values": [job]}]
        affinity = {"podAntiAffinity": {REQUIRED: [term({"matchExpressions": others})]}}
        return noisy(f"{job}-{number}", labels={"job": job}, affinity=affinity)

    yield
    trial.api.create_many(member(f"j{job}", number) for job in range(500) for number in range(2))


@load
def resource_names(trial):
    yield
    for i in range(3):
        trial.api.create(noisy(f"p{i}", requests={f"x.io/r{i}-{j}": 1 for j in range(10_000)}, nodeName="node-0"))


@load
def refused_gangs(trial):
    room = {"hard": {"pods": "50"}}
    status = room | {"used": {"pods": "0"}}
    trial.api.create(manifest("v1", "ResourceQuota", "pods", namespace="noisy", spec=room, status=status))
    yield
    for i in range(50):
        trial.api.create(declarer(f"d{i}", 50_000))


@load
def huge_gang(trial):
    yield
    trial.api.create(declarer("d", 50_000))


@load
def fat_placeholders(trial):
    yield
    trial.api.create(declarer("d", 200, annotations={"x": "y" * 120_000}))


@load(faults=True)
def failing_creations(trial):
    trial.proxy.inject(500, method="POST", path="/noisy/pods$")
    trial.api.create(declarer("d", 100))
    wait_for(lambda: trial.proxy.seen("POST", "/noisy/pods$"))
    yield
    trial.place_quiet_gang()


@load(faults=True)
def failing_deletions(trial):
    trial.proxy.inject(500, method="DELETE", path="/noisy/pods/")
    trial.api.create(declarer("d", 100))
    wait_for(lambda: len(trial.api.placements("noisy")) == 100)
    trial.api.delete("Pod", "d", "noisy")
    yield
    trial.place_quiet_gang()


def _binds_that(trial, fault, **how):
    trial.proxy.inject(fault, path="/noisy/pods/.*/binding$", **how)
    yield
    for i in range(300):  # from one thread, because the proxy shares this process
        trial.api.create(noisy(f"p{i}"))


@load(faults=True)
def slow_binds(trial):
    yield from _binds_that(trial, Fault.DELAY, seconds=5)


@load(faults=True)
def failing_binds(trial):
    yield from _binds_that(trial, 500)


@load(faults=True)
def denied_binds(trial):
    yield from _binds_that(trial, 403)


@load
def unfit_burst(trial):
    yield
    trial.api.create_many(noisy(f"p{i}", 33, f"{1000 + i}Ki") for i in range(2500))


@load
def node_terms(trial):
    yield
    terms = [{"matchExpressions": [{"key": HOST, "operator": "NotIn", "values": [f"n{i}"]}]} for i in range(1000)]
    trial.api.create(noisy("p", affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}))


@load
def containers(trial):
    yield
    trial.api.create(noisy("p", containers=[container(f"c{i}", "1m") for i in range(5000)]))


@load
def waiting_names(trial):
    yield
    trial.api.create(noisy("p", requests={f"x.io/r{i}": 1 for i in range(10_000)}))


class Trial:
    def __init__(self, sandbox, proxy, exits):
        self.api, self.proxy = sandbox.api, proxy
        self._sandbox, self._exits, self._serial = sandbox, exits, count()
        self._binds = Binds(self.api, labelSelector="measured")
        exits.callback(self._binds.close)

    def measure(self, steps, seconds):
        leader, ready = self._start()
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
        cpu = cpu_seconds(leader) - cpu
        os.kill(leader.pid, signal.SIGSTOP)  # as in a restart, it takes no CPU time from its successor
        second, ready_again = self._start()
        second.kill()
        os.kill(leader.pid, signal.SIGCONT)
        self.clear()
        end = time.time() + 5
        self._probe(until=lambda: time.time() > end or resident_mib(leader) <= MOST["memory x"] * memory)
        cuts = quantiles(waits, n=100, method="inclusive")
        return {
            "p50 ms": round(cuts[49]),
            "p99 ms": round(cuts[98]),
            "Lease gap s": round(max(b - a for a, b in pairwise(renewals.result())), 1),
            "memory x": round(resident_mib(leader) / memory, 2),
            "ready x": round(ready_again / ready, 2),
            "CPU s": round(cpu, 1),
            "log lines": len(self._log(0).read_text().splitlines()),
        }

    def place_quiet_gang(self):
        self.api.create(declarer("gang", 3, "quiet"))
        wait_for(lambda: self.api.get("Pod", "gang", "quiet")["spec"].get("nodeName"), timeout=3)

    def clear(self):
        def delete(each):
            with suppress(ApiError):  # the scheduler deletes placeholders too
                self.api.delete("Pod", each["metadata"]["name"], each["metadata"]["namespace"])

        with ThreadPoolExecutor(8) as threads:  # one request for a large collection would time out
            while pods := self.api.list("Pod"):
                list(threads.map(delete, pods))
        self.api.request("DELETE", "/api/v1/namespaces/noisy/resourcequotas")
        if self.proxy:
            self.proxy.heal()

    def _start(self):
        """A scheduler, and the seconds until it was ready. The second one lists all that a restart would."""
        sandbox, began = self._sandbox, time.monotonic()
        log = self._log(next(self._serial))
        log.unlink(missing_ok=True)
        scheduler = Scheduler((self.proxy or sandbox).kubeconfig, log, ["--queues", sandbox.folder / "queues.yaml"])
        self._exits.callback(scheduler.kill)
        resource.prlimit(scheduler.pid, resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
        while not scheduler.ready():
            assert scheduler.running(), log.read_text()
            time.sleep(0.02)
        return scheduler, time.monotonic() - began

    def _log(self, number):
        return self._sandbox.folder / f"shim-{number}.log"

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


def run(sandbox, name, seconds):
    """Prints the load's figures. False if one is over its limit."""
    steps, faults = LOADS[name]
    with ExitStack() as exits:
        trial = Trial(sandbox, exits.enter_context(FaultProxy(sandbox)) if faults else None, exits)
        try:
            figures = trial.measure(steps(trial), seconds)
            over = [key for key, most in MOST.items() if figures[key] > most]
        except AssertionError as error:
            figures, over = {}, [str(error)]
    trial.clear()
    gc.collect()
    for where in ("default", "kube-system"):
        leases = f"/apis/coordination.k8s.io/v1/namespaces/{where}/leases"
        sandbox.api.request("DELETE", f"{leases}?labelSelector=!apiserver.kubernetes.io/identity")
    cells = ", ".join(f"{key} {value:g}" for key, value in figures.items())
    print(f"{name:19}{cells}", *(["  OVER:", ", ".join(over)] if over else []), flush=True)
    return not over


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loads", nargs="*", metavar="LOAD", help=", ".join(LOADS))
    parser.add_argument("--seconds", type=float, default=5, help="the least time for which each load is measured")
    args = parser.parse_args()
    if unknown := set(args.loads) - LOADS.keys():
        parser.error(f"no such load: {', '.join(sorted(unknown))}")
    sys.setswitchinterval(0.0005)  # or the threads that make the load would delay those that measure it
    gc.disable()  # its pauses in this process would count as waits
    with Sandbox() as sandbox:
        (sandbox.folder / "queues.yaml").write_text(QUEUES)
        sandbox.api.create_many([namespace("quiet"), namespace("noisy"), *workloads.fleet(NODES)])
        held = [run(sandbox, name, args.seconds) for name in args.loads or LOADS]
    sys.exit(not all(held))
