"""Nodes come and go every millisecond, while other threads change pods, assume, forget and select nodes."""

import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from random import Random
from threading import Event

import pytest

from shim.cache.audit import discrepancies
from shim.cache.pod_info import ASSUMED
from shim.planner.status.explain import explain
from shim.sandbox.objects import ZONE, node, pod, priority_class
from tests.evaluating import EvaluatedCluster, apart, new_evaluator, term, together

ROUNDS = 100
"""Every thread goes on until each has done so many, so a slow machine tests no less."""


@pytest.fixture(autouse=True)
def frequent_thread_switches():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    yield
    sys.setswitchinterval(usual)


def zoned(name, number):
    return node(name, 4, labels={ZONE: f"zone-{number % 3}"})


def web(name):
    """Alone on its node, in a zone that has a database."""
    affinity = apart(term("web")) | together(term("db", ZONE))
    return pod(name, 1, labels={"app": "web"}, affinity=affinity, priorityClassName="high")


def open_to_web(state):
    """From the pods alone."""
    zones = {each.name: each.labels[ZONE] for each, _ in state.nodes.existing()}
    placed = [(entry.pod.labels["app"], entry.node) for entry in state.pods.values() if entry.node in zones]
    served = {zones[home] for app, home in placed if app == "db"}
    return {name for name, zone in zones.items() if zone in served and ("web", name) not in placed}


class Churn:
    """Each method is one thread's round. A thread writes only objects of its own, so it can tell if a write is lost."""

    def __init__(self):
        database = pod("db", 1, labels={"app": "db"}, nodeName="steady-0")
        waiting = [web(name) for name in ("probe", *(f"{team}-{n}" for team in "ab" for n in range(4)))]
        self.cluster = EvaluatedCluster(*(zoned(f"steady-{n}", n) for n in range(9)), database, *waiting)
        self.taken = []

    def nodes(self, number, _evaluator):
        self.cluster.add(zoned(f"brief-{number % 20}", number))
        if number >= 5:
            self.cluster.delete(f"brief-{(number - 5) % 20}", kind="Node")
        present = {each.name for each, _ in self.cluster.state.nodes.existing() if each.name.startswith("brief")}
        assert present == {f"brief-{n % 20}" for n in range(max(number - 4, 0), number + 1)}

    def pods(self, number, _evaluator):
        home = f"brief-{Random(number).randrange(20)}"
        self.cluster.add(pod(f"db-{number}", "10m", labels={"app": "db"}, nodeName=home, scheduler="other"))
        if number >= 3:
            self.cluster.delete(f"db-{number - 3}")
        present = {entry.pod.name for entry in self.cluster.state.pods.values() if not entry.app}
        assert present == {f"db-{n}" for n in range(max(number - 2, 0), number + 1)}

    def priorities(self, number, _evaluator):
        self.cluster.add(priority_class("high", number // 10))

    def planner_a(self, number, evaluator):
        self._plan(f"a-{number % 4}", evaluator)

    def planner_b(self, number, evaluator):
        self._plan(f"b-{number % 4}", evaluator)

    def reader(self, _number, evaluator):
        state = self.cluster.state
        probe = state.pods[self.cluster.get("probe")["metadata"]["uid"]]
        assert explain(evaluator, state, probe).fits.keys() == open_to_web(state)

    def auditor(self, _number, _evaluator):
        state = self.cluster.state
        assert discrepancies(state) == []
        webs = Counter(entry.node for entry in state.pods.values() if entry.status is ASSUMED)
        assert set(webs.values()) <= {1}

    def _plan(self, name, evaluator):
        self.cluster.forget(name)
        base = self.cluster.state
        if chosen := evaluator.select(base, base.pods[self.cluster.get(name)["metadata"]["uid"]]):
            assert chosen.node in open_to_web(base)
            planned = base.fork()
            planned.put(chosen)
            self.taken += [name] * self.cluster.context.assume(base, planned)


def test_no_error_no_torn_snapshot_and_affinity_holds_through_node_churn():
    churn, over = Churn(), Event()
    jobs = [churn.nodes, churn.pods, churn.priorities, churn.planner_a, churn.planner_b, churn.reader, churn.auditor]
    rounds = dict.fromkeys(jobs, 0)

    def repeat(job):
        evaluator = new_evaluator()
        try:
            while not over.is_set() and (min(rounds.values()) < ROUNDS or len(churn.taken) < 10):
                job(rounds[job], evaluator)
                rounds[job] += 1
                time.sleep(0.001)
        finally:
            over.set()

    with ThreadPoolExecutor(len(jobs)) as pool:
        list(pool.map(repeat, jobs))
    assert min(rounds.values()) >= ROUNDS
    assert churn.cluster.state.nodes.count == 9 + 5
    churn.cluster.check()
