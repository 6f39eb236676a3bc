"""One seed of the fault test: two replicas behind a failing proxy, while jobs come and finish."""

import random
import signal
import threading
import time

from e2e.support.chaos_workload import RACK
from e2e.support.checks import holding_room
from e2e.support.forked import ForkedScheduler
from e2e.support.proxy import Fault
from e2e.support.waiting import wait_for

LEASE_SECONDS = 4


class Storm:
    def __init__(self, api, proxy, scheduler, workload, view, seed):
        self._api, self._proxy, self._scheduler, self._chance = api, proxy, scheduler, random.Random(seed)
        self._workload, self._view, self._wakers = workload, view, []
        self.replicas = [self._start(number) for number in range(2)]

    def blow(self):
        """Returns with all the work created, the proxy healed and the replicas running."""
        chance, batches = self._chance, self._workload.arrivals(self._chance)
        strikes = chance.sample([self._kill, self._pause], 2)
        moments = dict(zip(sorted(chance.sample(range(3, len(batches)), 2)), strikes, strict=True))
        for replica in self.replicas:
            replica.wait_until(replica.ready)
        # Some gangs stay partly bound until a strike, so that the next leader has to complete them.
        halved = self._proxy.inject(Fault.DROP, path=f"/pods/[a-z]+{chance.randrange(4)}?-1/binding")
        self._break_requests()
        for moment, batch in enumerate(batches):
            self._api.create_many(batch)
            self._step()
            if moment in moments:
                moments[moment]()
        self._proxy.remove(halved)
        for waker in self._wakers:
            waker.join()
        self._leader()
        for _ in range(20):  # so that the last leader, too, meets faults
            self._step()
        self._proxy.heal()
        self.revive()

    def make_way(self):
        """Ends the next pods that keep the reserving gang waiting."""
        self._finish(self._workload.in_the_way_of_head(self._view))

    def revive(self):
        """As their kubelet would. One that meets a fault before its first list may give up."""
        self.replicas = [each if each.running() else self._start(number) for number, each in enumerate(self.replicas)]

    def _start(self, number):
        own_pod = {"POD_NAME": "replica" if number else ""}  # one takes over by its marker, the other by a list
        flags = (
            "--lease-seconds",
            LEASE_SECONDS,
            "--sweep-seconds",
            0,
            "--log-level",
            "debug",
            "--topology-levels",
            RACK,
        )
        return self._scheduler(*flags, kubeconfig=self._proxy.kubeconfig, env=own_pod, wait=False, kind=ForkedScheduler)

    def _step(self):
        chance = self._chance
        time.sleep(chance.uniform(0, 0.06))
        if chance.random() < 0.06:
            self._break_watches()
        if chance.random() < 0.15:
            self.make_way()
        if chance.random() < 0.2 and (jobs := self._workload.finishing(self._view)):
            self._finish(chance.choice(jobs))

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
        lagging = self._chance.sample(["/pods", "/resourceclaims", "/persistentvolume"], self._chance.randint(1, 3))
        self._proxy.pause_watches("|".join(lagging))
        time.sleep(0.2)
        self._proxy.cut_watches("/pods|/nodes|/resourceclaims|/persistentvolume")
        self._proxy.resume_watches()

    def _finish(self, pods):
        names = {each["metadata"]["name"] for each in pods}
        for name in names:
            self._api.patch("Pod", name, {"status": {"phase": "Succeeded"}}, subresource="status")
        wait_for(lambda: names.isdisjoint(each["metadata"]["name"] for each in holding_room(self._view)))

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
