"""The simulator on two public traces: python -m e2e.bench.traces --kth FILE.swf.gz --philly FILE.csv.gz

KTH's SP2 log is in the Parallel Workloads Archive. The Philly trace is Microsoft's, as CSV with the columns that
docs/simulate.md lists. Neither is part of the project.
"""

import argparse
import json
import random
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import fmean, median

from e2e.support.command import SHIM
from shim.kube.timestamps import rfc3339
from shim.model.pod import RUN_TIME_ANNOTATION
from shim.offline.simulation.traces import read_trace
from shim.sandbox.objects import GPU, node, pod
from shim.simulator.start_estimates import estimate_starts
from tests.cluster import EPOCH, Cluster
from tests.simulator.easy import easy

PROCESSORS, LARGE = 100, 64
SAMPLE = 1000
"""Of the jobs that wait. The share that starts by its estimate is then right to within 2 points, 19 times in 20."""


def simulate(trace, nodes):
    """The jobs of the answer by name, and the seconds that the command took."""
    with tempfile.NamedTemporaryFile("w", suffix=".json") as cluster:
        json.dump({"apiVersion": "v1", "kind": "List", "items": nodes}, cluster)
        cluster.flush()
        began, command = (
            time.monotonic(),
            [*SHIM, "simulate", "--cluster", cluster.name, "--trace", trace, "-o", "json"],
        )
        answer = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return {job["job"]: job for job in answer["jobs"]}, time.monotonic() - began


def figures(jobs, starts):
    waits = {job.name: starts[job.name] - job.submit for job in jobs}
    return {
        "mean wait": fmean(waits.values()),
        "mean slowdown": fmean(max((waits[job.name] + job.duration) / max(job.duration, 10), 1) for job in jobs),
        "large jobs' mean wait": fmean(waits[job.name] for job in jobs if job.size >= LARGE),
        "longest wait": max(waits.values()),
    }


def estimate_at_submission(job, jobs, answer):
    """From what the cluster showed at that moment: the running and waiting pods with their limits, and nothing else."""
    now, pods = job.submit, []
    for number, each in enumerate(jobs):
        if each.submit <= now < answer[each.name]["end"]:
            limit = {RUN_TIME_ANNOTATION: f"{each.run_time:f}s"} if each.run_time else {}
            pods.append(body := pod(f"job-{number:07}", each.size, annotations=limit, restartPolicy="Never"))
            body["metadata"] |= {"uid": each.name, "creationTimestamp": rfc3339(EPOCH + each.submit)}
            if (start := answer[each.name]["start"]) <= now:
                body["spec"]["nodeName"] = "sp2"
                body["status"] = {"phase": "Running", "startTime": rfc3339(EPOCH + start)}
    cluster = Cluster(node("sp2", PROCESSORS), *pods)
    at = estimate_starts(cluster.state, cluster.profile, EPOCH + now)[job.name].at
    return at and at - EPOCH


def estimates(jobs, answer):
    waited = [job for job in jobs if answer[job.name]["start"] > job.submit]
    sample = random.Random(0).sample(waited, min(SAMPLE, len(waited)))
    told = [(answer[job.name]["start"], estimate_at_submission(job, jobs, answer)) for job in sample]
    kept = sum(at is not None and start <= at for start, at in told) / len(sample)
    error = median(abs(at - start) for start, at in told if at is not None)
    wait = median(answer[job.name]["start"] - job.submit for job in sample)
    print(
        f"KTH, started by their estimate: {kept:.1%} of a sample of {len(sample):,} of the {len(waited):,} that waited"
    )
    print(f"KTH, median error of the estimates: {error:,.0f} s, on a median wait of {wait:,.0f} s")


def kth(path):
    """As one node, because EASY's model only counts processors."""
    jobs = read_trace(path).jobs
    answer, seconds = simulate(path, [node("sp2", PROCESSORS)])
    ours = figures(jobs, {name: job["start"] for name, job in answer.items()})
    for name, theirs in figures(jobs, easy(jobs, PROCESSORS)).items():
        print(f"KTH, {name}: {ours[name]:,.1f}, and under EASY {theirs:,.1f} ({ours[name] / theirs:.2f}x)")
    estimates(jobs, answer)
    print(f"KTH: {len(answer):,} jobs in {seconds:.0f} s")


def philly(path):
    answer, seconds = simulate(path, [node(f"node-{number}", 64, resources={GPU: 8}) for number in range(160)])
    waits = [job["start"] - job["submit"] for job in answer.values()]
    print(f"Philly: {len(answer):,} jobs in {seconds:.0f} s; mean wait {fmean(waits):,.0f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kth", type=Path)
    parser.add_argument("--philly", type=Path)
    args = parser.parse_args()
    if args.kth:
        kth(args.kth)
    if args.philly:
        philly(args.philly)
