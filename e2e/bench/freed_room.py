"""How soon freed room is used again while distinct pods wait in full queues: python -m e2e.bench.freed_room

One running pod is deleted at a time. The wait is from just before that request until our watch shows the next bind.
It fails if the pod that is bound is not the first in its queue's order.
"""

import argparse
import random
import time
from collections import deque
from statistics import quantiles

from e2e.bench.contest import Binds, cpu_seconds
from e2e.bench.growth_axes import distinct, queue_file
from e2e.bench.workloads import fleet
from e2e.support import wait_for
from e2e.support.cluster import Sandbox
from e2e.support.scheduler import Scheduler
from tests.planner.builders import cores, queued
from tests.queues.files import queue

CPUS, RUNNING = 4, 8
"""Of each pod, and the pods that fill a queue."""
PAUSE_SECONDS = 0.1


def fill(sandbox, options):
    """Returns by queue the names of the pods that run, and of those that wait, in order."""
    api, teams = sandbox.api, [f"t{i}" for i in range(options.queues)]
    api.create_many(fleet(max(options.nodes, len(teams) + 1)))
    running = {team: deque(f"{team}-{i}" for i in range(RUNNING)) for team in teams}
    api.create_many(
        queued(name, team, CPUS, nodeName=f"node-{i}") for i, team in enumerate(teams) for name in running[team]
    )
    api.create_many(distinct(options.pods, CPUS, lambda i: teams[i % len(teams)]))
    waiting = {team: deque() for team in teams}
    pods = (each["metadata"] for each in api.list("Pod") if not each["spec"].get("nodeName"))
    for _, name in sorted((each["creationTimestamp"], each["name"]) for each in pods):
        waiting[teams[int(name.removeprefix("pod-")) % len(teams)]].append(name)
    return running, waiting


def start(sandbox, teams, pods):
    path = sandbox.folder / "queues.yaml"
    path.write_text(queue_file(queue(team, guaranteed=cores(CPUS), max=cores(CPUS * RUNNING)) for team in teams))
    scheduler = Scheduler(sandbox.kubeconfig, sandbox.folder / "shim.log", ["--queues", path])
    scheduler.wait_until(scheduler.ready, timeout=600)
    wait_for(lambda: scheduler.metric("scheduler_pending_pods", queue="unschedulable") == pods, timeout=600)
    wait_for(lambda: _is_idle(scheduler), timeout=600)
    return scheduler


def _is_idle(scheduler):
    """It has told every pod why it waits."""
    before = cpu_seconds(scheduler)
    time.sleep(1)
    return cpu_seconds(scheduler) - before < 0.06


def replace_one(api, binds, running, waiting):
    """Milliseconds from the deletion to the bind."""
    binds.arrived.clear()
    known, began = len(binds.times), time.monotonic()
    api.request("DELETE", f"/api/v1/namespaces/default/pods/{running.popleft()}?gracePeriodSeconds=0")
    assert binds.arrived.wait(60), "the room was not used again"
    running.append(first := waiting.popleft())
    bound = list(binds.times)[known:]
    assert bound == [first], f"{first} was first, but {bound} got the room: {api.get('Pod', first)['status']}"
    return 1000 * (binds.times[first] - began)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"nodes": 5000, "pods": 10_000, "queues": 100, "endings": 200}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options, rng = parser.parse_args(), random.Random(1)
    with Sandbox() as sandbox:
        running, waiting = fill(sandbox, options)
        binds, scheduler = Binds(sandbox.api), start(sandbox, running, options.pods)
        cpu, waits = cpu_seconds(scheduler), []
        for _ in range(options.endings):
            team = rng.choice([each for each in running if waiting[each]])
            try:
                waits.append(replace_one(sandbox.api, binds, running[team], waiting[team]))
            except AssertionError as error:
                raise SystemExit(f"{error}\n{scheduler.logs()}") from None
            time.sleep(PAUSE_SECONDS)
        cpu, cuts = cpu_seconds(scheduler) - cpu, quantiles(waits, n=100, method="inclusive")
        scheduler.kill()
    print(
        f"{options.pods} pods in {options.queues} full queues: p50 {cuts[49]:.1f} ms, p99 {cuts[98]:.1f} ms,"
        f" max {max(waits):.1f} ms, {1000 * cpu / len(waits):.1f} ms of CPU for each pod that ends"
    )


if __name__ == "__main__":
    main()
