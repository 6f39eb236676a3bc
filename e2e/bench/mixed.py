"""Queues, gangs, racks, aligned pods, claims and volumes on a cluster that is 90% full: python -m e2e.bench.mixed

The scheduler starts with one round of jobs waiting, which gives the rate. A second round then comes at a steady pace,
which gives the waits. For each job that comes, running jobs of its size finish. kube-scheduler gets the kinds that it
can run, and so does one of our two runs. Exits with 1 if anything is overcommitted, or a gang is partly bound.
"""

import argparse
import math
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import cache, partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from e2e.bench import mixed_workload as kinds
from e2e.bench.contest import KUBE, SHIM, cpu_seconds, peak_mib, start
from e2e.bench.mixed_workload import Workload, job_of
from e2e.bench.prepared import Prepared, create_quickly
from e2e.support import checks, wait_for
from shim.kube.client import MERGE_PATCH
from shim.kube.errors import ApiError
from shim.kube.timestamps import rfc3339
from shim.model.resources import EVENTS, PODS

COMMON = (kinds.PLAIN, kinds.VOLUME, kinds.CLAIM)
RUNS = {"kube": (KUBE, COMMON), "common": (SHIM, COMMON), "all": (SHIM, tuple(kinds.KINDS))}
MAY_WAIT = (kinds.LIMITED, kinds.IN_ONE_RACK)
"""These need more than free room, so nothing waits for them."""
CONTROLLERS = "persistentvolume-binder", "resourceclaim-controller"
PATIENCE = 5
"""A phase ends when no pod has been bound for so many seconds."""


class Run:
    def __init__(self, sandbox, workload):
        self._sandbox, self._api, self._workload = sandbox, sandbox.api, workload
        self._submitted = {}
        """When the last pod of each job was created."""
        sandbox.start_controller_manager(CONTROLLERS)
        watch = partial(self._api.watch, "Pod", fieldSelector="spec.nodeName!=", labelSelector="new")
        self._binds = _FirstSeen(watch, lambda pod: pod["metadata"]["name"])

    def close(self):
        self._binds.close()

    def backlog(self, contestant, jobs):
        """Starts the scheduler. From its first bind on, the running jobs finish as fast as the API server allows."""
        api, times = self._api, self._binds.times
        for objects in ("needs", "pods"):
            create_quickly(self._sandbox, (each for job in jobs for each in getattr(job, objects)))
        wait_for(lambda: all(map(_has_its_claim, api.list("Pod", labelSelector="new"))))
        # Events are watched in etcd, and an old etcd can start only from a version.
        version, began = api.json("GET", f"{EVENTS.path()}?limit=1")["metadata"]["resourceVersion"], time.monotonic()
        watch = partial(api.watch, "Event", fieldSelector="reason=Scheduled", resourceVersion=version)
        events = _FirstSeen(watch, lambda event: event["regarding"]["name"])
        self.process = start(self._sandbox, contestant)
        self.process.wait_until(lambda: bool(times))
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(self._finish, [each for job in jobs for done in job.finishing for each in done.pods]))
        bound = self._await(jobs)
        with closing(events):
            wait_for(lambda: bound <= events.times.keys())
        first, written = min(times.values()), sorted(events.times[name] for name in bound)
        return {
            "pods": len(bound),
            "first bind after s": round(first - began, 1),
            "pods/s": round(len(bound) / (written[-1] - first)),
            # The last ones wait for room to come free, or for a controller.
            "for nine tenths": round(0.9 * len(bound) / (_percentile(written, 0.9) - first)),
        }

    def steady(self, jobs, pods_a_second):
        due, coming = time.monotonic(), []
        with ThreadPoolExecutor(16) as pool:
            for job in jobs:
                time.sleep(max(due - time.monotonic(), 0))
                coming.append(pool.submit(self._submit, job))
                due += len(job.pods) / pods_a_second
        for each in coming:
            each.result()
        self._await(jobs)

    def waits(self, jobs):
        """From the creation of each job's last pod to the bind of its last. Infinite for one that still waits."""
        times = self._binds.times
        return sorted(
            max(max(times.get(name, math.inf) for name in _names(job)) - self._submitted[job.name], 0) for job in jobs
        )

    def faults(self, jobs):
        """Ends the scheduler, at a moment when it binds no gang."""

        def partly_bound():
            bound = Counter(name.rpartition("-")[0] for name in list(self._binds.times))
            return [f"{job.name} is partly bound" for job in jobs if 0 < bound[job.name] < len(job.pods)]

        with suppress(AssertionError):
            wait_for(lambda: not partly_bound(), PATIENCE)
        self.process.kill()
        view = _Listed(self._api)
        return [
            *partly_bound(),
            *checks.overcommitted(view),
            *checks.over_limit(view, self._workload.limits),
            *checks.misallocated(view),
            *checks.misallocated_devices(view),
            *checks.misplaced_volumes(view),
            *checks.scattered(view, job_of),
            *(["the scheduler has logged a traceback"] if "Traceback" in self.process.logs() else []),
        ]

    def _submit(self, job):
        for each in (each for done in job.finishing for each in done.pods):
            self._finish(each)
        for each in (*job.needs, *job.pods):
            self._api.create(each)
        self._submitted[job.name] = time.monotonic()

    def _finish(self, pod):
        with suppress(ApiError):  # it was preempted
            self._api.delete("Pod", pod["metadata"]["name"], pod["metadata"]["namespace"])

    def _await(self, jobs):
        """The names of the pods that are bound, once all are that need only free room."""
        times, began = self._binds.times, time.monotonic()
        wanted = {name for job in jobs if job.kind not in MAY_WAIT for name in _names(job)}
        wait_for(lambda: wanted <= times.keys() or time.monotonic() > max(began, *list(times.values())) + PATIENCE, 300)
        return {name for job in jobs for name in _names(job) if name in times}


class _FirstSeen:
    """When a watch first showed each name. A busy API server closes watches, and a new one shows everything again."""

    def __init__(self, watch, name_of):
        self.times, self._watch, self._name_of, self._open = {}, watch(), name_of, watch
        self._closed = threading.Event()
        threading.Thread(target=self._record, daemon=True).start()

    def close(self):
        self._closed.set()
        self._watch.close()

    def _record(self):
        while True:
            for event in (each for each in self._watch if each["type"] == "ADDED"):
                self.times.setdefault(self._name_of(event["object"]), time.monotonic())
            if self._closed.wait(0.1):
                return
            with suppress(ApiError):
                self._watch = self._open()


class _Listed:
    """Lists each kind once, for all the checks."""

    def __init__(self, api):
        self.list = cache(api.list)


def _has_its_claim(pod):
    return "resourceClaims" not in pod["spec"] or "resourceClaimStatuses" in pod["status"]


def _names(job):
    return [each["metadata"]["name"] for each in job.pods]


def _percentile(ordered, share):
    return ordered[math.ceil(share * len(ordered)) - 1]


def fill(sandbox, workload):
    """Claims and volumes are created as their controllers would have left them."""
    api, running = sandbox.api, workload.running
    claiming, mounting = ([job for job in running if job.kind == kind] for kind in (kinds.CLAIM, kinds.VOLUME))
    for objects in (
        *workload.surroundings(),
        (each for job in running if job.kind != kinds.CLAIM for each in job.pods),
    ):
        create_quickly(sandbox, objects)
    for job, pod in zip(claiming, api.create_many(job.pods[0] for job in claiming), strict=True):
        consumer = {"resource": "pods", "name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]}
        job.needs[0]["status"]["reservedFor"] = [consumer]
    for job, claim in zip(mounting, api.create_many(job.needs[0] for job in mounting), strict=True):
        job.needs[1]["spec"]["claimRef"]["uid"] = claim["metadata"]["uid"]
    api.create_many(job.needs[-1] for job in claiming + mounting)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(partial(_note_start, api, time.time()), (job for job in running if job.has_run_for)))


def _note_start(api, now, job):
    """As the kubelets would. Without it, no job would ever come nearer to its end."""
    for each in job.pods:
        path = PODS.path(job.namespace, each["metadata"]["name"], "status")
        api.request("PATCH", path, {"status": {"startTime": rfc3339(now - job.has_run_for)}}, MERGE_PATCH)


def race(name, workload, data, pods_a_second):
    contestant, its_kinds = RUNS[name]
    waiting, coming = ([job for job in jobs if job.kind in its_kinds] for jobs in workload.rounds)
    with Prepared(data) as sandbox, closing(Run(sandbox, workload)) as run:
        figures = run.backlog(contestant, waiting)
        before, began = cpu_seconds(run.process), time.monotonic()
        run.steady(coming, pods_a_second)
        total = cpu_seconds(run.process)
        figures |= {"CPU s": round(total, 1), "of it steady": round(total - before, 1)}
        figures |= {"steady for s": round(time.monotonic() - began), "MiB": round(peak_mib(run.process))}
        print(f"{contestant}, {'all kinds' if name == 'all' else 'the common kinds'}:", end=" ")
        print(", ".join(f"{key} {value}" for key, value in figures.items()))
        # The largest of a kind mostly wait for room, and the others only for the scheduler.
        for kind, largest in product(its_kinds, (False, True)):
            most = max(kinds.KINDS[kind][1])
            waits = run.waits([job for job in coming if job.kind == kind and (job.size == most) == largest])
            if ended := [each for each in waits if each < math.inf]:
                p50, p99 = (1000 * _percentile(ended, share) for share in (0.5, 0.99))
                title = f"{kind}, {'of' if largest else 'under'} {most}"
                print(f"  {title:30}{len(ended):4} of {len(waits):3} jobs bound, p50 {p50:6.0f} ms, p99 {p99:6.0f} ms")
        faults = run.faults(waiting + coming)
    print(*(f"  {each}" for each in faults[:20] or ["no fault"]), sep="\n", flush=True)
    return faults


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", metavar="RUN", help=", ".join(RUNS))
    parser.add_argument("--nodes", type=int, default=kinds.USUAL_NODES)
    parser.add_argument("--rate", type=float, default=75, help="pods a second in the steady phase")
    args = parser.parse_args()
    shared = Workload(args.nodes, rounds=2)
    with TemporaryDirectory(prefix="shim-bench-") as folder:
        with Prepared(saved := Path(folder, "etcd")) as first:
            fill(first, shared)
            first.save()
        print(f"{args.nodes} nodes run {sum(len(job.pods) for job in shared.running)} pods", flush=True)
        found = [fault for name in args.runs or RUNS for fault in race(name, shared, saved, args.rate)]
    sys.exit(bool(found))
