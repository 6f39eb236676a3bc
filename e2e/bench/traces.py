"""The simulator on two public traces: python -m e2e.bench.traces --kth FILE.swf.gz --philly FILE.csv.gz

KTH's SP2 log is in the Parallel Workloads Archive. The Philly trace is Microsoft's, as CSV with the columns that
docs/simulate.md lists. Neither is part of the project.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import fmean

from e2e.support.command import SHIM
from shim.offline.simulation.traces import read_trace
from shim.sandbox.objects import GPU, node
from tests.simulator.easy import easy

PROCESSORS, LARGE = 100, 64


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


def kth(path):
    """As one node, because EASY's model only counts processors."""
    jobs = read_trace(path).jobs
    answer, seconds = simulate(path, [node("sp2", PROCESSORS)])
    ours = figures(jobs, {name: job["start"] for name, job in answer.items()})
    for name, theirs in figures(jobs, easy(jobs, PROCESSORS)).items():
        print(f"KTH, {name}: {ours[name]:,.1f}, and under EASY {theirs:,.1f} ({ours[name] / theirs:.2f}x)")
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
