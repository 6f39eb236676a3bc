"""EASY backfill on a count of processors. It shares no code with the planner."""

from heapq import heappop, heappush
from math import inf


def easy(jobs, processors, shortest_first=False):
    """Each job's start, by name. The jobs are TraceJobs, in order of submission."""
    starts, running, waiting, coming = {}, [], [], jobs[::-1]

    def start(job):
        starts[job.name] = now
        waiting.remove(job)
        heappush(running, (now + job.duration, now + job.run_time, job.size))

    def free_at(time):
        return processors - sum(size for _, limit, size in running if limit > time)

    while coming or waiting:
        now = min(coming[-1].submit if coming else inf, running[0][0] if running else inf)
        while running and running[0][0] <= now:
            heappop(running)
        while coming and coming[-1].submit <= now:
            waiting.append(coming.pop())
        while waiting and waiting[0].size <= free_at(now):
            start(waiting[0])
        if waiting:
            head, *rest = waiting
            shadow = min(limit for _, limit, _ in running if free_at(limit) >= head.size)
            for job in sorted(rest, key=lambda job: job.run_time) if shortest_first else rest:
                harmless = now + job.run_time <= shadow or job.size <= free_at(shadow) - head.size
                if job.size <= free_at(now) and harmless:
                    start(job)
    return starts
