"""How long the commands take on a real API server, with a scheduler at work: python -m e2e.bench.commands

Each node runs one pod that takes all its GPUs, so the others wait. They belong to Jobs of eight, half of them gangs.
"""

import argparse
import json
import resource
import subprocess
import time
from statistics import median

from e2e.bench import workloads
from e2e.bench.contest import SHIM as SCHEDULER
from e2e.bench.contest import cpu_seconds, start
from e2e.support import wait_for
from e2e.support.cluster import Sandbox
from e2e.support.command import SHIM
from shim.model.membership import MIN_MEMBERS, QUEUE, RECORDED_QUEUE
from shim.model.pod import RUN_TIME_ANNOTATION
from shim.sandbox.objects import GPU, config_map, namespace, pod

TEAMS, PODS_A_JOB, NODES_A_RACK = 20, 8, 20
COMMANDS = (
    "jobs -n team-0",
    "jobs -A",
    "jobs -A -o wide --sort-by=-gpus",
    "jobs -A -o json",
    "jobs -A -o yaml",
    "queues",
    "nodes",
    "nodes -o json",
    "nodes -o yaml",
    "explain job/waiting-0 -n team-0",
    "explain job/waiting-1 -n team-1",
    "doctor",
)


def job_pod(stem, number, notes, **spec):
    job, team = f"{stem}-{number // PODS_A_JOB}", f"team-{number // PODS_A_JOB % TEAMS}"
    labels = {QUEUE: f"root.{team}", "batch.kubernetes.io/job-name": job}
    labels["batch.kubernetes.io/job-completion-index"] = str(number % PODS_A_JOB)
    notes |= {RECORDED_QUEUE: f"root.{team}"} if spec else {}
    fields = {"namespace": team, "labels": labels, "annotations": notes, "requests": {GPU: 8}, **spec}
    made = pod(f"{job}-{number % PODS_A_JOB}", "7500m", "64Gi", **fields)
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": job, "uid": job, "controller": True}
    made["metadata"]["ownerReferences"] = [owner]
    return made


def fill(sandbox, nodes, waiting, run_times):
    api, timed = sandbox.api, {RUN_TIME_ANNOTATION: "12h"} if run_times else {}
    fleet = workloads.numa_fleet(nodes)
    for number, each in enumerate(fleet):
        each["metadata"]["labels"]["network.topology.nvidia.com/leaf"] = f"rack-{number // NODES_A_RACK}"
    leaves = [{"name": f"team-{n}", "resources": {"guaranteed": {GPU: nodes * 4 // TEAMS}}} for n in range(TEAMS)]
    queues = {"partitions": [{"name": "default", "queues": [{"name": "root", "submitacl": "*", "queues": leaves}]}]}
    api.create(config_map("yunikorn-configs", {"queues.yaml": json.dumps(queues)}))
    api.create_many([*(namespace(f"team-{n}") for n in range(TEAMS)), *fleet])
    api.create_many(job_pod("running", n, dict(timed), nodeName=f"node-{n}") for n in range(nodes))
    gang = {MIN_MEMBERS: str(PODS_A_JOB)}
    api.create_many(job_pod("waiting", n, timed | ({} if n // PODS_A_JOB % 2 else gang)) for n in range(waiting))


def settle(sandbox):
    """Start the scheduler, and wait until it has told the waiting pods why."""
    scheduler = start(sandbox, SCHEDULER)

    def is_idle():
        before = cpu_seconds(scheduler)
        time.sleep(2)
        return before > 0 and cpu_seconds(scheduler) - before < 0.3

    wait_for(is_idle, timeout=600)


def measure(kubeconfig, command):
    """Seconds, seconds of CPU, and lines."""
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    result = subprocess.run([*SHIM, *command.split(), f"--kubeconfig={kubeconfig}"], capture_output=True, text=True)
    wall, after = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    assert result.stdout and (command == "doctor" or not result.returncode), result.stderr
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, result.stdout.count("\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--waiting", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--run-times", action="store_true", help="pods say how long they run, so starts are estimated")
    arguments = parser.parse_args()
    with Sandbox() as sandbox:
        fill(sandbox, arguments.nodes, arguments.waiting, arguments.run_times)
        settle(sandbox)
        # In rounds, because a machine's slow minute would otherwise fall on all the calls of one command.
        rounds = [[measure(sandbox.kubeconfig, command) for command in COMMANDS] for _ in range(arguments.rounds)]
    for command, *calls in zip(COMMANDS, *rounds, strict=True):
        walls, cpus, lines = zip(*calls, strict=True)
        times = f"{median(walls):5.2f} s, from {min(walls):4.2f} to {max(walls):4.2f} s, {median(cpus):5.2f} s of CPU"
        print(f"shim {command:36}{times}, {lines[0]:9,} lines")


if __name__ == "__main__":
    main()
