"""A pool's pods carry its selector, so that an autoscaler sees them as this scheduler does."""

from dataclasses import replace
from itertools import product

import pytest

from shim.model.selectors import parse_selector
from shim.sandbox.objects import node, pod
from tests.evaluating import EvaluatedCluster
from tests.webhook.test_policy import OPTIONS, plain, review

LABELS = [{"pool": pool, "zone": zone, **spot} for pool, zone, spot in product("abc", "xy", ({}, {"spot": "1"}))]


def requiring(*terms):
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": list(terms)}}
    return {"affinity": {"nodeAffinity": required}}


def zone(name):
    return {"matchExpressions": [{"key": "zone", "operator": "In", "values": [name]}]}


def patch_of(manifest, pool):
    options = replace(OPTIONS, node_pool=parse_selector(pool))
    return replace(review(), options=options).pod(manifest, None).get("spec", {})


def nodes_for(spec):
    nodes = [node(str(number), labels=labels) for number, labels in enumerate(LABELS)]
    return {int(name) for name in EvaluatedCluster(*nodes, pod("p", **spec)).explain("p").fits}


@pytest.mark.parametrize("pool", ["pool=a", "pool in (a,b),!spot", "pool!=a,spot,zone=x"])
@pytest.mark.parametrize(
    "own",
    [
        {},
        {"nodeSelector": {"zone": "x"}},
        {"nodeSelector": {"pool": "b"}},
        requiring(zone("x"), zone("y")),
        requiring({}),
    ],
)
def test_a_pod_keeps_those_of_its_nodes_that_are_in_the_pool(pool, own):
    confined = own | patch_of(plain(scheduler="shim", **own), pool)
    in_pool = {number for number, labels in enumerate(LABELS) if parse_selector(pool).matches(labels)}
    assert nodes_for(confined) == nodes_for(own) & in_pool
    assert patch_of(plain(scheduler="shim", **confined), pool) == {}


def test_a_routed_pod_gets_the_selector_and_one_that_we_will_not_place_does_not():
    assert patch_of(plain(), "pool=a") == {"schedulerName": "shim", "nodeSelector": {"pool": "a"}}
    assert (
        patch_of(plain(scheduler="volcano"), "pool=a")
        == patch_of(plain(scheduler="shim", nodeName="n1"), "pool=a")
        == {}
    )
