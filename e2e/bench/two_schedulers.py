"""This scheduler and kube-scheduler on the same 50 nodes: python -m e2e.bench.two_schedulers [--rounds N]

Each round fills the nodes, and refills them as pods end, until every pod has run. All pods have one size, so a
preemptor needs one victim. A stand-in kubelet fails each pod that would overfill its node.
"""

import argparse
import random
import re
import time
from collections import Counter, defaultdict
from statistics import median

from e2e.bench.contest import SHIM, start
from e2e.support import events, wait_for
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
        self.refuse("OutOfcpu", self._overfills)

    def _overfills(self, pod):
        name, host = pod["metadata"]["name"], pod["spec"]["nodeName"]
        if name in self.refused or len(self.running[host] - {name}) >= SLOTS:
            self.refused.add(name)
            return True
        self.running[host].add(name)
        self.admitted.setdefault(name, (host, time.monotonic()))
        return False

    def _follow(self, watch):
        super()._follow(map(self._forget_deleted, watch))

    def _forget_deleted(self, event):
        if event["type"] == "DELETED":
            self.running[event["object"]["spec"]["nodeName"]].discard(event["object"]["metadata"]["name"])
        return event


class Contest:
    def __init__(self, api, kubelet):
        self.api, self.kubelet, self.rng = api, kubelet, random.Random(1)
        self.pods = {}
        """By name: the manifest, and when it was submitted."""

    def submit(self, *batches):
        """Batches of (count, scheduler, priority class), shuffled together."""
        kinds = [(scheduler, rank) for count, scheduler, rank in batches for _ in range(count)]
        self.rng.shuffle(kinds)
        pods = [
            pod(f"pod-{number}", 4, scheduler=scheduler, priorityClassName=rank)
            for number, (scheduler, rank) in enumerate(kinds, len(self.pods))
        ]
        self.pods |= {each["metadata"]["name"]: (each, time.monotonic()) for each in self.api.create_many(pods)}

    def run_out(self):
        """End random pods, until none waits."""
        while self.api.list("Pod", fieldSelector="spec.nodeName="):
            running = [name for names in list(self.kubelet.running.values()) for name in list(names)]
            if running and self.api.find("Pod", name := self.rng.choice(sorted(running))):
                self.api.delete("Pod", name)
            time.sleep(1 / ENDINGS_A_SECOND)
        self.api.request("DELETE", "/api/v1/namespaces/default/pods", {"gracePeriodSeconds": 0})
        wait_for(lambda: not any(self.kubelet.running.values()))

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
        admitted, uids = self.kubelet.admitted, {each["metadata"]["uid"]: name for name, (each, _) in self.pods.items()}
        notes = (re.match(r"Preempted by pod (\S+) on node ([\w-]+)", e["note"]) for e in events(self.api, "Preempted"))
        victims = Counter((uids[found[1]], found[2]) for found in notes)
        useful = sum(name in admitted and admitted[name][0] == host for name, host in victims)
        waits = defaultdict(list)
        for name, (_, at) in admitted.items():
            manifest, submitted = self.pods[name]
            waits[manifest["spec"]["schedulerName"]].append(max(at - submitted, 0))
        return {
            "binds": len(admitted) + len(self.kubelet.refused),
            "binds that overfilled a node": len(self.kubelet.refused),
            "evictions": victims.total(),
            "evictions for nothing": victims.total() - useful,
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
    parser.add_argument("--rounds", type=int, default=5)
    main(parser.parse_args().rounds)
