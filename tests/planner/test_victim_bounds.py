"""The bounds read one account of each kind, and must say of every account what the laws say."""

import math

import pytest

from shim.cache.pod_info import HELD
from shim.planner.preemption.bounds import Bounds
from shim.planner.preemption.candidates import CandidateIndex
from shim.planner.preemption.laws import Laws
from shim.planner.preemption.units import Units
from tests.cluster import Cluster
from tests.evaluating import new_evaluator
from tests.planner.preemption_cases import manifests, queue_file, random_case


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
