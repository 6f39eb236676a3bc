"""The bounds read one account of each kind, and must say of every account what the laws say."""

import math

import pytest

from shim.cache.pod_info import HELD
from shim.planner.preemption.bounds import Bounds
from shim.planner.preemption.candidates import CandidateIndex
from shim.planner.preemption.laws import Laws
from shim.planner.preemption.units import Units
from shim.queues.namespace_quota import GUARANTEED
from shim.sandbox.objects import namespace, node
from tests.cluster import Cluster
from tests.evaluating import new_evaluator
from tests.planner.builders import queued
from tests.planner.preemption_cases import manifests, queue_file, random_case
from tests.queues.files import file, queue, rule


@pytest.mark.parametrize("first_seed", range(0, 300, 100))
def test_each_account_has_its_own_claim_and_surplus(first_seed):
    for seed in range(first_seed, first_seed + 100):
        case = random_case(seed)
        cluster, evaluator = Cluster(*manifests(case), queues=queue_file(case)), new_evaluator()
        state, asker = cluster.state, cluster.entry(case.askers[0].name)
        laws = Laws(state, asker, asker.pod.signature.requests, cluster.now, may_reclaim=True, foreign=False)
        index = CandidateIndex.of(evaluator, state, cluster.now)
        apps = [state.quotas.apps.get(each.app) for each in state.pods.values() if each.node]
        accounts = list(map(index.accounts.of, apps))

        bounds = Bounds(laws, Units(evaluator.profile, laws), index)

        for account, claim in zip(accounts, map(laws.claim_on, apps), strict=True):
            guards = (queue for queue in claim.guarded if "cpu" in queue.guaranteed)
            spare = (state.quotas.lasting(each.path, "cpu", without=HELD) - each.guaranteed["cpu"] for each in guards)
            said = bounds.ceilings[account], bounds.exceeds("cpu")[account], bounds.surplus("cpu")[account]
            assert said == (claim.ceiling, "cpu" in claim.exceeded, min(spare, default=math.inf)), seed


@pytest.mark.parametrize(
    ("first", "second", "guarded", "reclaims"),
    [("", '{"cpu": "2"}', ["root.x"], True), ("", "unreadable", [], False), ("unreadable", "", [], True)],
)
def test_a_made_queue_that_comes_back_has_its_new_rights(first, second, guarded, reclaims):
    cluster = Cluster(
        node("n1", 2),
        namespace("first", annotations={GUARANTEED: first}),
        namespace("second", annotations={GUARANTEED: second}),
        queued("old", "x", 2, namespace="first", nodeName="n1"),
        queued("asker", "owed"),
        queues=file(queue("owed", guaranteed={"vcore": 1}), rules=[rule("provided", create=True)]),
    )
    evaluator = new_evaluator()
    CandidateIndex.of(evaluator, cluster.state, cluster.now)
    cluster.delete("first/old")
    cluster.add(queued("new", "x", 2, namespace="second", nodeName="n1"))
    state, asker, new = cluster.state, cluster.entry("asker"), cluster.entry("second/new")
    laws = Laws(state, asker, asker.pod.signature.requests, cluster.now, may_reclaim=True, foreign=False)
    index = CandidateIndex.of(evaluator, state, cluster.now)

    bounds = Bounds(laws, Units(evaluator.profile, laws), index)

    ceiling, claim = bounds.ceilings[index.accounts.of(state.quotas.apps[new.app])], laws.claim_on_pod(new)
    assert ([each.path for each in claim.guarded], claim.reclaims, claim.ceiling) == (guarded, reclaims, ceiling)
