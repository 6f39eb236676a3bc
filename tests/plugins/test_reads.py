"""A filter's `reads` spares the planner from taking each hold off to see whether the filter would notice."""

import pytest

from shim.sandbox import devices
from shim.sandbox.objects import node, pod
from tests.evaluating import EvaluatedCluster, apart, spread, term
from tests.planner.builders import gang
from tests.volumes import builders as storage

PODS = {
    "plain": [pod("it")],
    "counted by anti-affinity": [pod("it", labels={"app": "shunned"})],
    "counted by spread": [pod("it", labels={"app": "spread"})],
    "with a term": [pod("it", affinity=apart(term("any")))],
    "with a volume": [*storage.bound("data", "n1"), storage.user("it", "data")],
    "with a claim": [devices.device_claim("gpu", devices.request()), pod("it", resourceClaims=devices.claims("gpu"))],
    "in a gang": gang("it", 1),
}


@pytest.mark.parametrize("objects", PODS.values(), ids=PODS)
def test_a_filter_reads_the_pods_whose_leaving_changes_its_generation(objects):
    asker = pod("asker", affinity=apart(term("shunned")), topologySpreadConstraints=[spread("spread")])
    cluster = EvaluatedCluster(node("n1"), devices.device_class(), devices.device_slice("n1", 1), asker, *objects)
    name = next(each["metadata"]["name"] for each in reversed(objects) if each["kind"] == "Pod")
    cluster.assume(name)
    state, entry, filters = cluster.state, cluster.entry(name), cluster.profile.nonlocal_filters
    (without := state.fork()).unassign([entry])

    reading = {each.name for each in filters if each.reads(cluster.evaluator.cycle(state), entry)}

    assert reading == {each.name for each in filters if each.generation(state) != each.generation(without)}
    assert bool(reading) == (objects is not PODS["plain"])
