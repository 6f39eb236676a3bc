import random

import pytest

from shim.offline.simulation.traces import TraceJob
from shim.sandbox.objects import node
from tests.cli.conftest import save, shim  # noqa: F401
from tests.simulator.easy import easy

PROCESSORS = 8


def random_jobs(seed):
    """No two events fall on the same time, so that their order is no matter of convention."""
    rng, jobs, now = random.Random(seed), [], 0
    for number in range(1, 31):
        now, limit = now + rng.randint(1, 400_000) / 1000, rng.choice((100, 300, 1000, 3000)) + number
        duration = rng.randint(1000, limit * 1000) / 1000
        jobs.append(TraceJob(str(number), round(now, 3), duration, rng.choice((1, 1, 2, 3, 5, 8)), limit))
    return jobs


def swf(jobs):
    return "".join(
        f"{job.name} {job.submit} -1 {job.duration} {job.size} -1 -1 {job.size} {job.run_time}{' -1' * 9}\n"
        for job in jobs
    )


@pytest.mark.parametrize("machines", [1, PROCESSORS], ids=["one node", "gangs"])
@pytest.mark.parametrize("seed", range(4))
def test_every_job_starts_when_easy_backfill_starts_it(shim, save, seed, machines):  # noqa: F811
    jobs = random_jobs(seed)
    cluster = [node(f"n{number}", PROCESSORS // machines) for number in range(machines)]
    answer = shim(f"simulate -o json --trace {save(swf(jobs).encode(), 'trace.swf')}", cluster=cluster).json
    wanted = easy(jobs, PROCESSORS, shortest_first=True)
    assert {job["job"]: job["start"] for job in answer["jobs"]} == pytest.approx(wanted, abs=0.002)
