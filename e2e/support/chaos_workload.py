"""The work of the fault test, and what must hold of it.

It is built so that the right end is known, whatever the order of events. Each kind of work has a pool of nodes, and
asks for more than that pool or its queue can give. A pod's name is its job's, a dash and a number; a job's is its
kind's, perhaps with a number.
"""

import json
import string
from collections import Counter

from e2e.support import checks
from e2e.support.checks import REQUIRED_LEVEL, holding_room
from e2e.support.workloads import as_job, gang, member, queue, queues
from shim.model.membership import APP_ID, PLACEHOLDER
from shim.model.pod import ALLOCATION_ANNOTATION, RUN_TIME_ANNOTATION
from shim.sandbox import devices
from shim.sandbox.objects import node, pod, priority_class
from tests.numa.machines import machine
from tests.numa_hosts import host, pinned
from tests.volumes.builders import claim, local_class, user, volume

RACK = "example.com/rack"
POOLS = {"plain": 2, "capped": 1, "gangs": 2, "spark": 1, "contested": 2, "volumes": 2, "timed": 2}
"""How many nodes of 4 CPUs."""
RACKS = {"racks": (3, 3), "prized": (2, 2)}
"""How many racks, and nodes in each. A member takes a whole node, so gangs of two leave a node of each three free."""
CAP, GANG_SIZE, URGENT, VOLUMES, SPARK = 3, 3, 3, 3, {"driver": (1, 1), "executor": (2, 1)}
ALIGNED_SIZES = (2, 2, 2, 2, 2, 3, 3, 4, 4)
NUMA_CPUS = 5
DEVICES = 3
"""On each of two nodes for lone pods, and on a third for gangs of two."""
BACKFILLED, SLOW = 3, 2
"""So many pods are short enough for the room that is reserved for the gang `head`, and so many are not."""

BOUND = {
    "plain": [1] * 8,
    "capped": [1] * CAP,
    "gang": [GANG_SIZE] * 2,
    "driver": [1],
    "executor": [2],
    "urgent": [1] * URGENT,
    "lowly": [1] * (8 - 2 * URGENT),
    "mounter": [1] * VOLUMES,
    "racked": [2] * 3,
    "usurper": [2],
    "squatter": [1] * 2,
    "head": [2],
}
"""For each kind, the sizes of the jobs that run in the end."""
BOUND_WITH_DEVICES = {"claimant": [1] * 2 * DEVICES, "team": [2]}
MAY_FINISH = {"plain": 3, "capped": 1, "racked": 1, "claimant": 2, "team": 1}
"""So many jobs of a kind may finish. One that waits takes their room, and another is still left to wait."""


def job_of(pod):
    meta = pod["metadata"]
    return meta["annotations"][APP_ID] if _is_placeholder(pod) else meta["name"].partition("-")[0]


def kind_of(job):
    return job.rstrip(string.digits)


def _is_placeholder(pod):
    return PLACEHOLDER in pod["metadata"].get("labels", ())


def _in(pool):
    return {"labels": {"queue": f"root.{pool}", "pool": pool}, "nodeSelector": {"pool": pool}}


def _timed(name, cpus, hours, **fields):
    return pod(name, cpus, annotations={RUN_TIME_ANNOTATION: f"{hours}h"}, **_in("timed"), **fields)


def _in_one_rack(pods):
    for each in pods:
        each["metadata"]["annotations"][REQUIRED_LEVEL] = RACK
    return pods


class Workload:
    """`view`, below, is the API or a moment of its history."""

    def __init__(self, api):
        self.has_devices = api.serves(devices.API)
        self.kinds = ["Pod", "Node", "PersistentVolume", "PersistentVolumeClaim"]
        # The server deletes in two writes. If the leader dies between them, only the collector ends an unbound pod.
        self.controllers = ["persistentvolume-binder", "pod-garbage-collector-controller"]
        self._claims = {}
        if self.has_devices:
            self.kinds += ["ResourceClaim", "ResourceSlice"]
            self.controllers.append("resourceclaim-controller")
            self._claims = {"resourceClaims": devices.claims("gpu", templates=True)}

    def surroundings(self):
        nodes = [node(f"{pool}-{i}", 4, labels={"pool": pool}) for pool, count in POOLS.items() for i in range(count)]
        for number in range(2):
            nodes.append(host(machine(NUMA_CPUS, NUMA_CPUS), f"aligned-{number}"))
            nodes[-1]["metadata"]["labels"]["pool"] = "aligned"
        racked = {
            f"{pool}-{i}": {"pool": pool, RACK: f"{pool}-{i % racks}"}
            for pool, (racks, size) in RACKS.items()
            for i in range(racks * size)
        }
        nodes += (node(name, 4, labels=labels) for name, labels in racked.items())
        if self.has_devices:
            nodes += [devices.device_class(), devices.claim_template("gpu")]
            nodes += (devices.device_slice(name, 1) for name in racked)
            for name in ("claims-0", "claims-1", "teams-0"):
                nodes += [node(name, 64, labels={"pool": name.partition("-")[0]}), devices.device_slice(name, DEVICES)]
        tree = queues(
            queue("capped", max=CAP),
            *(queue(name, {"preemption.inside": "priority"}) for name in ("contested", "prized")),
            *map(queue, ("plain", "gangs", "spark", "aligned", "claims", "teams", "volumes", "racks", "timed")),
        )
        return [
            *nodes,
            tree,
            priority_class("high", 100),
            local_class(),
            *(volume(f"volume-{i}", f"volumes-{i % 2}") for i in range(VOLUMES)),
            node("elsewhere"),
            pod("replica", scheduler="other", nodeName="elsewhere"),
            *(pod(f"lowly{i}", 1, nodeName=f"contested-{i % 2}", **_in("contested")) for i in range(8)),
            *(pod(f"squatter{i}", 4, nodeName=f"prized-{i}", **_in("prized")) for i in range(4)),
            *(_timed(f"blocker{i}", 3, 10, nodeName=f"timed-{i}") for i in range(2)),
            *as_job("head", [_timed(f"head-{i}", 4, 5) for i in range(2)]),
        ]

    def arrivals(self, chance):
        def pair(name, cpus, pool, **fields):
            return as_job(name, [pod(f"{name}-{i}", cpus, **self._claims, **_in(pool), **fields) for i in range(2)])

        batches = [
            *([pod(f"plain{i}", 1, **_in("plain"))] for i in range(12)),
            *([pod(f"capped{i}", 1, **_in("capped"))] for i in range(CAP + 2)),
            *([pinned(f"aligned{i}", size, **_in("aligned"))] for i, size in enumerate(ALIGNED_SIZES)),
            *([pod(f"urgent{i}", 2, priorityClassName="high", **_in("contested"))] for i in range(URGENT)),
            *(gang(f"gang{i}", GANG_SIZE, **_in("gangs")) for i in range(4)),
            *([claim(f"data-{i}"), user(f"mounter{i}", f"data-{i}", **_in("volumes"))] for i in range(VOLUMES + 1)),
            *(_in_one_rack(pair(f"racked{i}", 4, "racks")) for i in range(4)),
            _in_one_rack(pair("usurper", 4, "prized", priorityClassName="high")),
            *([_timed(f"short{i}", 1, 1)] for i in range(BACKFILLED)),
            *([_timed(f"slow{i}", 1, 20)] for i in range(SLOW)),
        ]
        if self.has_devices:
            batches += ([pod(f"claimant{i}", **self._claims, **_in("claims"))] for i in range(2 * DEVICES + 3))
            batches += (pair(f"team{i}", None, "teams") for i in range(3))
        chance.shuffle(batches)
        # Two gangs whose first pod comes alone, so that placeholders stand for the others.
        first, second = _in_one_rack(gang("racked4", 2, 4, **self._claims, **_in("racks")))
        batches.insert(0, [member("driver", "spark", "driver", SPARK, **_in("spark")), first])
        executors = [member(f"executor-{i}", "spark", "executor", SPARK, **_in("spark")) for i in range(2)]
        for late in (*executors, second):
            batches.insert(chance.randrange(len(batches) // 2, len(batches)), [late])
        return batches

    def finishing(self, view):
        """The jobs that may finish now, each as its pods."""
        running, succeeded = self._members(view, "Running"), self._members(view, "Succeeded")
        done = Counter(map(kind_of, succeeded))
        return [
            pods
            for job, pods in running.items()
            if done[kind := kind_of(job)] < MAY_FINISH.get(kind, 0) and job not in succeeded
            if len(pods) == (BOUND | BOUND_WITH_DEVICES)[kind][0]
        ]

    def in_the_way_of_head(self, view):
        """The pods that finish next. So it starts only once the short pods have backfilled, and the slow ones not."""
        running, done = self._members(view, "Running"), Counter(map(kind_of, self._members(view, "Succeeded")))
        refused = [pods for job, pods in self._members(view, "Pending").items() if kind_of(job) == "slow"]
        tried = sum(bool(checks.scheduled_condition(pods[0])) for pods in refused)
        kind = "blocker" if (done["short"], tried) == (BACKFILLED, SLOW) else "short"
        return [pods[0] for job, pods in running.items() if kind_of(job) == kind]

    def breaches(self, view):
        """What may never be so, not even for a moment."""
        return [
            *checks.overcommitted(view),
            *checks.misallocated(view),
            *checks.over_limit(view, {"root.capped": {"cpu": CAP}}),
            *checks.scattered(view, job_of),
            *checks.misplaced_volumes(view),
            *(checks.misallocated_devices(view, settled=False) if self.has_devices else ()),
            *(f"{job} has delayed head" for job in map(job_of, holding_room(view)) if kind_of(job) == "slow"),
        ]

    def unfinished(self, view):
        """What may not stay so, once the faults have ended."""
        pods = view.list("Pod")
        sizes = Counter(job_of(each) for each in holding_room(view) if not _is_placeholder(each))
        faults = [
            f"of {kind}, {wanted} should run, but these do: {found}"
            for kind, wanted in (BOUND | (BOUND_WITH_DEVICES if self.has_devices else {})).items()
            if list((found := {job: size for job, size in sizes.items() if kind_of(job) == kind}).values()) != wanted
        ]
        if self.has_devices:
            faults += checks.misallocated_devices(view)
            faults += (f"{name} is held for nobody" for name in checks.devices_held_for_nobody(view))
        for each in filter(_is_placeholder, pods):  # a gang that still waits may have some, which hold no room
            if each["spec"].get("nodeName") or job_of(each) in ("spark", *sizes):
                faults.append(f"a placeholder is left: {json.dumps(each)}")
        return faults + _aligned_pods_that_fit([each for each in pods if kind_of(job_of(each)) == "aligned"])

    @staticmethod
    def _members(view, phase):
        jobs = {}
        for each in view.list("Pod"):
            if each["status"]["phase"] == phase and not _is_placeholder(each):
                jobs.setdefault(job_of(each), []).append(each)
        return jobs


def _aligned_pods_that_fit(pods):
    free, waiting = {(f"aligned-{i}", numa): NUMA_CPUS for i in range(2) for numa in range(2)}, {}
    for each in pods:
        where, size = each["spec"].get("nodeName"), checks.requests(each)["cpu"]
        if where:
            recorded = json.loads(each["metadata"]["annotations"][ALLOCATION_ANNOTATION])
            free[where, *recorded["containers"]["main"]["numa"]] -= size
        else:
            waiting[each["metadata"]["name"]] = size
    return [f"{name} fits" for name, size in waiting.items() if size <= max(free.values())]
