"""One seed of the fault test: a workload, two replicas behind a failing proxy, and what must hold in the end.

The workload is built so that the right end is known, whatever the order of events. Each kind of work has a pool of
nodes, and asks for more than that pool or its queue can give.
"""

import json
import random
import signal
import threading
import time
from collections import Counter

from e2e.support.checks import devices_held_for_nobody, misallocated, misallocated_devices, overcommitted
from e2e.support.proxy import Fault
from e2e.support.waiting import wait_for
from e2e.support.workloads import gang, member, placeholders, queue, queues
from shim.model.membership import APP_ID, MIN_MEMBERS
from shim.model.pod import ALLOCATION_ANNOTATION
from shim.sandbox import devices
from shim.sandbox.objects import node, pod, priority_class
from tests.numa.machines import machine
from tests.numa_hosts import host, pinned

LEASE_SECONDS = 4
POOLS = {"plain": 2, "capped": 1, "gangs": 2, "spark": 1, "contested": 2}
"""How many nodes of 4 CPUs."""
CAP, GANG_SIZE, URGENT, SPARK = 3, 3, 3, {"driver": (1, 1), "executor": (2, 1)}
ALIGNED_SIZES = (2, 2, 2, 2, 2, 3, 3, 4, 4)
NUMA_CPUS = 5
DEVICES, CLAIMANTS, CLAIMING_GANGS = 3, 8, 3
"""Lone pods ask for a device each on two nodes, and gangs of two on a third."""


def _in(pool):
    return {"labels": {"queue": f"root.{pool}", "pool": pool}, "nodeSelector": {"pool": pool}}


def surroundings(api):
    nodes = [node(f"{pool}-{i}", 4, labels={"pool": pool}) for pool, count in POOLS.items() for i in range(count)]
    for number in range(2):
        nodes.append(host(machine(NUMA_CPUS, NUMA_CPUS), f"aligned-{number}"))
        nodes[-1]["metadata"]["labels"]["pool"] = "aligned"
    tree = queues(
        queue("capped", max=CAP),
        queue("contested", {"preemption.inside": "priority"}),
        *map(queue, ("plain", "gangs", "spark", "aligned", "claims", "teams")),
    )
    if api.serves(devices.API):
        nodes += [devices.device_class(), devices.claim_template("gpu")]
        for name in ("claims-0", "claims-1", "teams-0"):
            nodes += [node(name, 64, labels={"pool": name.partition("-")[0]}), devices.device_slice(name, DEVICES)]
    lowly = [pod(f"lowly-{i}", 1, nodeName=f"contested-{i % 2}", **_in("contested")) for i in range(8)]
    return [*nodes, pod("replica", scheduler="other", nodeName="elsewhere"), tree, priority_class("high", 100), *lowly]


def arrivals(api, chance):
    batches = [
        *([pod(f"plain-{i}", 1, **_in("plain"))] for i in range(12)),
        *([pod(f"capped-{i}", 1, **_in("capped"))] for i in range(CAP + 2)),
        *([pinned(f"aligned-{i}", size, **_in("aligned"))] for i, size in enumerate(ALIGNED_SIZES)),
        *([pod(f"urgent-{i}", 2, priorityClassName="high", **_in("contested"))] for i in range(URGENT)),
        *(gang(f"gang{i}", GANG_SIZE, **_in("gangs")) for i in range(4)),
    ]
    if api.serves(devices.API):
        claims = devices.claims("gpu", templates=True)
        batches += ([pod(f"claimant-{i}", resourceClaims=claims, **_in("claims"))] for i in range(CLAIMANTS))
        batches += (_team(f"team{i}", claims) for i in range(CLAIMING_GANGS))
    chance.shuffle(batches)
    batches.insert(0, [member("driver", "spark", "driver", SPARK, **_in("spark"))])
    for number in range(2):
        executor = member(f"executor-{number}", "spark", "executor", SPARK, **_in("spark"))
        batches.insert(chance.randrange(len(batches) // 2, len(batches)), [executor])
    return batches


def _team(name, claims):
    """A gang of two that waits whole, as the pods of one controller."""
    pods = [pod(f"{name}-{i}", annotations={MIN_MEMBERS: "2"}, resourceClaims=claims, **_in("teams")) for i in range(2)]
    for each in pods:
        owner = {"apiVersion": "example.com/v1", "kind": "Team", "name": name, "uid": name, "controller": True}
        each["metadata"]["ownerReferences"] = [owner]
    return pods


def breaches(api):
    """What may never be so, not even for a moment."""
    capped = sum(name.startswith("capped-") for name in api.placements())
    faults = [*overcommitted(api), *misallocated(api), *([f"{capped} pods in root.capped"] if capped > CAP else [])]
    return faults + (misallocated_devices(api, settled=False) if api.serves(devices.API) else [])


def unfinished(api):
    """What may not stay so, once the faults have ended."""
    pods = api.list("Pod", fieldSelector="status.phase!=Succeeded")
    bound = [each["metadata"] for each in pods if each["spec"].get("nodeName")]
    kinds = Counter(each["name"].partition("-")[0] for each in bound)
    wanted = {"plain": 8, "capped": CAP, "urgent": URGENT, "lowly": 8 - 2 * URGENT, "driver": 1, "executor": 2}
    faults = [
        f"{kinds[kind]} of {count} {kind} pods are bound" for kind, count in wanted.items() if kinds[kind] != count
    ]
    gangs = Counter(each["labels"][APP_ID] for each in bound if each["name"].startswith("gang"))
    if list(gangs.values()) != [GANG_SIZE] * 2:
        faults.append(f"two whole gangs fit, but these are bound: {dict(gangs)}")
    if api.serves(devices.API):
        teams = [count for kind, count in kinds.items() if kind.startswith("team")]
        if (kinds["claimant"], teams) != (2 * DEVICES, [2]):
            faults.append(f"{kinds['claimant']} of {2 * DEVICES} claimants are bound, and these gangs of two: {teams}")
        faults += [*misallocated_devices(api), *(f"{name} is held for nobody" for name in devices_held_for_nobody(api))]
    for each in placeholders(api):  # a gang that still waits may have some, which hold no room
        if each["spec"].get("nodeName") or each["metadata"]["annotations"][APP_ID] in ("spark", *gangs):
            faults.append(f"a placeholder is left: {each['metadata'] | {'managedFields': ...}}")
    return faults + _aligned_pods_that_fit([each for each in pods if each["metadata"]["name"].startswith("aligned-")])


def _aligned_pods_that_fit(pods):
    free, waiting = {(f"aligned-{i}", numa): NUMA_CPUS for i in range(2) for numa in range(2)}, {}
    for each in pods:
        name, where = each["metadata"]["name"], each["spec"].get("nodeName")
        size = ALIGNED_SIZES[int(name.rpartition("-")[2])]
        if where:
            recorded = json.loads(each["metadata"]["annotations"][ALLOCATION_ANNOTATION])
            free[where, *recorded["containers"]["main"]["numa"]] -= size
        else:
            waiting[name] = size
    return [f"{name} fits" for name, size in waiting.items() if size <= max(free.values())]


class Storm:
    def __init__(self, api, proxy, scheduler, seed):
        self._api, self._proxy, self._scheduler, self._chance = api, proxy, scheduler, random.Random(seed)
        self.replicas = [self._start(number) for number in range(2)]
        self._wakers = []

    def blow(self):
        """Returns with all the work created, the proxy healed and the replicas running."""
        chance, batches = self._chance, arrivals(self._api, self._chance)
        strikes = chance.sample([self._kill, self._pause], 2)
        moments = dict(zip(sorted(chance.sample(range(3, len(batches)), 2)), strikes, strict=True))
        for replica in self.replicas:
            replica.wait_until(replica.ready)
        self._break_requests()
        for moment, batch in enumerate(batches):
            self._api.create_many(batch)
            time.sleep(chance.uniform(0, 0.1))
            if moment in moments:
                moments[moment]()
            if chance.random() < 0.1:
                self._break_watches()
            if chance.random() < 0.2:
                self._finish_something()
        for waker in self._wakers:
            waker.join()
        self._leader()
        time.sleep(1)  # so that the last leader, too, meets faults
        self._proxy.heal()
        self.revive()

    def revive(self):
        """As their kubelet would. One that meets a fault before its first list may give up."""
        self.replicas = [each if each.running() else self._start(number) for number, each in enumerate(self.replicas)]

    def _start(self, number):
        own_pod = {"POD_NAME": "replica" if number else ""}  # one takes over by its marker, the other by a list
        flags = "--lease-seconds", LEASE_SECONDS, "--sweep-seconds", 0, "--log-level", "debug"
        return self._scheduler(*flags, kubeconfig=self._proxy.kubeconfig, env=own_pod, wait=False)

    def _break_requests(self):
        inject, often = self._proxy.inject, lambda most: self._chance.uniform(0, most)
        inject(Fault.LOSE_REPLY, method="POST|PATCH|DELETE", chance=often(0.2))
        inject(Fault.LOSE_REPLY, method="PUT", chance=often(0.1))
        for fault in (Fault.DROP, 500, 401):
            inject(fault, chance=often(0.06))
        for fault in (Fault.SILENCE, 429):
            inject(fault, chance=often(0.04), seconds=0.5)
        inject(Fault.DELAY_REPLY, chance=often(0.2), seconds=0.2)

    def _break_watches(self):
        if self._chance.random() < 0.5:
            self._proxy.inject(Fault.EXPIRE, method="WATCH", path="/pods", times=2)
        self._proxy.pause_watches(self._chance.choice(["/pods", "/resourceclaims", "/pods|/resourceclaims"]))
        time.sleep(0.2)
        self._proxy.cut_watches("/pods|/nodes|/resourceclaims")
        self._proxy.resume_watches()

    def _finish_something(self):
        """One of the four plain pods that do not fit gets a turn."""
        assert not breaches(self._api)  # before the evidence goes
        finished = self._api.list("Pod", fieldSelector="status.phase=Succeeded")
        running = self._api.list("Pod", labelSelector="pool=plain", fieldSelector="status.phase=Running")
        if running and len(finished) < 3:
            name = running[0]["metadata"]["name"]
            self._api.patch("Pod", name, {"status": {"phase": "Succeeded"}}, subresource="status")

    def _leader(self):
        def leading():
            self.revive()
            return next((each for each in self.replicas if each.ready() and each.leads()), None)

        return wait_for(leading)

    def _kill(self):
        self._leader().kill()
        self.revive()

    def _pause(self):
        leader = self._leader()
        leader.signal(signal.SIGSTOP)
        seconds = self._chance.uniform(0.5, 1.5) * LEASE_SECONDS
        self._wakers.append(threading.Timer(seconds, leader.signal, [signal.SIGCONT]))
        self._wakers[-1].start()
