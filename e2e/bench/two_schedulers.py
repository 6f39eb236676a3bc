"""This scheduler and kube-scheduler on the same 50 nodes: python -m e2e.bench.two_schedulers [--rounds N]

Each round fills the nodes, and refills them as pods end, until every pod has run. All pods have one size, so a
preemptor needs one victim. A stand-in kubelet fails each pod that would overfill its node. An eviction was for nothing
if the victim's room did not go to a preemptor.
"""

import argparse
import random
import time
from collections import Counter, defaultdict
from statistics import median

from e2e.bench.contest import SHIM, start
from e2e.support import condition, wait_for
from e2e.support.cluster import Sandbox
from e2e.support.kubelet import Kubelet
from shim.model.pod import DEFAULT_SCHEDULER as THEIRS
from shim.sandbox.objects import node, pod, priority_class

NODES, SLOTS, OURS = 50, 2, "shim-scheduler"
ENDINGS_A_SECOND = 20


class AdmittingKubelet(Kubelet):
    def __init__(self, api):
        super().__init__(api)
        self.running, self.admitted, self.refused = defaultdict(set), {}, set()
        self.vacated, self.evictions, self.useful_evictions = Counter(), 0, 0
        self.refuse("OutOfcpu", self._overfills)

    def _overfills(self, pod):
        name, host = pod["metadata"]["name"], pod["spec"]["nodeName"]
        if name in self.refused or len(self.running[host] - {name}) >= SLOTS:
            self.refused.add(name)
            return True
        if name not in self.admitted and self.vacated[host]:
            self.vacated[host] -= 1
            self.useful_evictions += pod["spec"]["priorityClassName"] == "high"
        self.running[host].add(name)
        self.admitted.setdefault(name, time.monotonic())
        return False

    def _follow(self, watch):
        super()._follow(map(self._forget_deleted, watch))

    def _forget_deleted(self, event):
        if event["type"] == "DELETED":
            pod = event["object"]
            self.running[host := pod["spec"]["nodeName"]].discard(pod["metadata"]["name"])
            if condition(pod, "DisruptionTarget"):
                self.vacated[host] += 1
                self.evictions += 1
        return event


class Contest:
    def __init__(self, api, kubelet):
        self.api, self.kubelet, self.rng = api, kubelet, random.Random(1)
        self.submitted = {}
        """By name: each pod's scheduler, and when it was created."""

    def submit(self, *batches):
        """Batches of (count, scheduler, priority class), shuffled together."""
        kinds = [(scheduler, rank) for count, scheduler, rank in batches for _ in range(count)]
        self.rng.shuffle(kinds)
        pods = [
            pod(f"pod-{number}", 4, scheduler=scheduler, priorityClassName=rank)
            for number, (scheduler, rank) in enumerate(kinds, len(self.submitted))
        ]
        now = time.monotonic()
        self.submitted |= {each["metadata"]["name"]: (each["spec"]["schedulerName"], now) for each in pods}
        self.api.create_many(pods)

    def run_out(self):
        """End random pods, until none waits."""
        while waiting := self.api.list("Pod", fieldSelector="spec.nodeName="):
            running = [name for names in list(self.kubelet.running.values()) for name in list(names)]
            # Not while a victim is leaving: its preemptor would take this room, as it would with one scheduler.
            preempting = any("nominatedNodeName" in each["status"] for each in waiting)
            if running and not preempting and self.api.find("Pod", name := self.rng.choice(sorted(running))):
                self.api.delete("Pod", name)
            time.sleep(1 / ENDINGS_A_SECOND)
        self.api.request("DELETE", "/api/v1/namespaces/default/pods", {"gracePeriodSeconds": 0})
        wait_for(lambda: not any(self.kubelet.running.values()))
        self.kubelet.vacated.clear()

    def fill_with_victims(self):
        self.submit((NODES * SLOTS, OURS, "low"))
        wait_for(lambda: sum(map(len, self.kubelet.running.values())) == NODES * SLOTS)

    def round(self):
        self.submit((90, OURS, "low"), (90, THEIRS, "low"))
        self.run_out()
        for waiting, preempting in (((THEIRS, "low"), (OURS, "high")), ((OURS, "urgent"), (THEIRS, "high"))):
            self.fill_with_victims()
            self.submit((10, *waiting))
            time.sleep(0.5)
            self.submit((20, *preempting))
            time.sleep(1.5)
            self.run_out()

    def figures(self):
        kubelet, waits = self.kubelet, defaultdict(list)
        for name, at in kubelet.admitted.items():
            scheduler, submitted = self.submitted[name]
            waits[scheduler].append(max(at - submitted, 0))
        return {
            "binds": len(kubelet.admitted) + len(kubelet.refused),
            "binds that overfilled a node": len(kubelet.refused),
            "evictions": kubelet.evictions,
            "evictions for nothing": kubelet.evictions - kubelet.useful_evictions,
            **{f"median wait of {who}'s pods, s": round(median(each), 2) for who, each in waits.items()},
        }


def main(rounds):
    with Sandbox() as sandbox, AdmittingKubelet(sandbox.api) as kubelet:
        classes = [priority_class("low", 0), priority_class("high", 10)]
        sandbox.api.create_many([*classes, priority_class("urgent", 20, preemptionPolicy="Never")])
        sandbox.api.create_many(node(f"node-{number}", 4 * SLOTS) for number in range(NODES))
        sandbox.start_kube_scheduler()
        start(sandbox, SHIM)
        contest = Contest(sandbox.api, kubelet)
        contest.submit((1, OURS, "low"), (1, THEIRS, "low"))
        wait_for(lambda: len(kubelet.admitted) == 2, timeout=60)
        contest.run_out()
        for _ in range(rounds):
            contest.round()
        for name, figure in contest.figures().items():
            print(f"{name:45}{figure}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    main(parser.parse_args().rounds)
