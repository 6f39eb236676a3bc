"""The planner's victims against the reference's. Set CASES=10000 for the whole run, and -s to see the shares."""

import os
from collections import Counter

import pytest
from msgspec.structs import replace

from shim.cache.pod_info import RESERVED
from shim.framework.settings import Settings
from shim.planner.decisions import Preempt
from tests.planner import preemption_reference as reference
from tests.planner.preemption_cases import affinity_case, manifests, mixed_case, queue_file, random_case, timed_case
from tests.simulation import Simulation

CASES = int(os.environ.get("CASES", "600"))


def planned(case):
    """The victims and each asker's node, or None."""
    sim = Simulation(*manifests(case), queues=queue_file(case), settings=Settings(honour_delays=False))
    if case.reserved:
        planned = sim.state.fork()
        planned.put(replace(sim.entry(case.askers[0].name), node=case.reserved, status=RESERVED, starts_at=sim.now))
        sim.context.assume(sim.state, planned)
    for _ in range(3):  # a gang may take a turn before it is tried
        for plan in (each for each in sim.step() if isinstance(each, Preempt) and each.victims):
            names, nodes = (
                {each.pod.name for each in plan.victims},
                {each.pod.name: each.node for each in plan.nominees},
            )
            return frozenset(pod for pod in case.running if pod.name in names), [nodes[pod.name] for pod in case.askers]
    return None


def verdict(case):
    lawful, plan = reference.lawful_sets(case), planned(case)
    if plan is None:
        return "missed" if lawful and lawful[0] else "nobody is evicted"
    victims, nodes = plan
    if victims not in lawful or not reference.makes_room(case, victims, nodes):
        return "unlawful"
    outside = [each for each in lawful if all(pod.queue is not case.askers[0].queue for pod in each)]
    if outside and not case.reserved:
        lawful = outside
    if victims not in lawful or any(fewer < victims for fewer in lawful):
        return "needless victim"
    return "best" if reference.cost(victims) == min(map(reference.cost, lawful)) else "not the best"


@pytest.mark.parametrize(
    ("make", "cases"),
    [(random_case, CASES), (mixed_case, CASES // 3), (affinity_case, CASES // 3), (timed_case, CASES // 3)],
    ids=["plain", "mixed", "affinity", "timed"],
)
def test_victims_are_found_lawful_needed_and_nearly_always_the_best(make, cases):
    verdicts = {seed: verdict(make(seed)) for seed in range(cases)}
    counts = Counter(verdicts.values())
    print(counts)
    assert {seed: each for seed, each in verdicts.items() if each in ("missed", "unlawful", "needless victim")} == {}
    assert counts["best"] > cases / 6
    assert counts["not the best"] <= counts["best"] / 99
