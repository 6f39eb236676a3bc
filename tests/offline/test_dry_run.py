"""Whatever the queues, gangs and priorities, a rehearsal ends with every pod accounted for."""

import json
import random

import pytest

from shim.cache.audit import discrepancies
from shim.model import membership
from shim.sandbox.objects import node, pod
from shim.simulator.dry_run import dry_run
from tests.cli.scenes import queues_text
from tests.cluster import Cluster

TEAMS = ("red", "blue")


def random_cluster(draw):
    bounds = {
        team: {"guaranteed": {"vcore": draw.randint(1, 8)}, "max": {"vcore": draw.randint(8, 16)}} for team in TEAMS
    }
    cluster = Cluster(*(node(f"n{n}", 6) for n in range(3)), queues=draw.choice([None, queues_text(**bounds)]))

    def anywhere():
        return {"namespace": draw.choice(TEAMS), "priority": draw.randrange(3)}

    cluster.add(*(pod(f"old-{n}", draw.randint(1, 3), nodeName=f"n{n % 3}", **anywhere()) for n in range(6)))
    cluster.add(*(pod(f"new-{n}", draw.randint(1, 4), **anywhere()) for n in range(draw.randrange(6))))
    for gang in range(draw.randrange(3)):
        groups = [{"name": name, "minMember": draw.randint(1, 2), "minResource": {"cpu": 2}} for name in "ab"]
        notes, place = {membership.APP_ID: f"g{gang}", membership.TASK_GROUPS: json.dumps(groups)}, anywhere()
        for n in range(draw.randint(1, 5)):
            annotations = notes | {membership.TASK_GROUP_NAME: draw.choice("ab")}
            cluster.add(pod(f"g{gang}-{n}", draw.randint(1, 3), annotations=annotations, **place))
    return cluster


@pytest.mark.parametrize("seed", range(60))
def test_each_pod_is_placed_or_told_why_not(seed):
    cluster = random_cluster(random.Random(seed))
    result = dry_run(cluster.state, cluster.profile, cluster.now)
    end, victims = result.state, {each.pod.uid for some in result.victims.values() for each in some}
    for uid, entry in cluster.state.pods.items():
        if entry.node:
            assert (uid in victims) != (uid in end.pods)
        else:
            assert (uid in result.placed) != (uid in result.waiting)
    assert all(end.pods[uid].node == entry.node for uid, entry in result.placed.items())
    assert (end.nodes.free["cpu"] >= 0).all()
    assert discrepancies(end) == []
    cluster.check()  # the state that it was given has not changed
