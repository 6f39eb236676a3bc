"""Gangs and their placeholders take claims whole."""

import json

import pytest

from shim.model.change import Change
from shim.model.resources import CLAIM_TEMPLATES
from shim.plugins.gangs.coscheduling import POD_GROUP
from shim.plugins.predicates.dra.claims import decode_claim
from shim.sandbox.devices import device_claim, request
from shim.sandbox.objects import GPU
from tests.planner.builders import declaring, pod_group, task_group
from tests.plugins.predicates.dra.test_ledger import replica
from tests.plugins.predicates.dra.test_preemption import GANG
from tests.plugins.predicates.dra.test_quota import at_most, fleet, own, placed, queues, used, user, why


def member(name, count=1, labels=GANG, annotations=None):
    pod, claim = replica(name, request(count=count))
    pod["metadata"] |= {"labels": {"queue": "root.a", **labels}, "annotations": annotations or {}}
    return pod, claim


def test_a_gang_that_lacks_one_device_takes_none_and_is_refused_by_counting():
    members = (each for i in range(31) for each in member(f"m{i}", 2))
    cluster = fleet(pod_group("g", 31), *members, sizes=(3, 5) * 10)
    assert (placed(cluster), cluster.in_use()) == ({}, {})
    assert "only 30 of the 31 pods" in why(cluster, "m0")


def test_members_of_unlike_claims_are_placed_where_all_fit():
    members = (each for i, count in enumerate((1, 1, 3, 3, 4)) for each in member(f"m{i}", count))
    cluster = fleet(pod_group("g", 5), *members, sizes=(4, 4, 4))
    assert (len(placed(cluster)), len(cluster.in_use())) == (5, 12)


def test_a_claim_that_a_gang_shares_counts_once_against_its_limit():
    members = (user(f"m{i}", "c", labels=GANG) for i in range(3))
    cluster = fleet(pod_group("g", 3), device_claim("c"), *members, queues=queues(a=at_most({GPU: 1})))
    assert (len(placed(cluster)), used(cluster)) == (3, 1)


@pytest.mark.parametrize(
    "says",
    [{}, {"resourceClaims": [{"resourceClaimTemplateName": "template"}]}, {"minResource": {GPU: "1"}}],
    ids=["nothing", "a template", "a resource"],
)
def test_placeholders_keep_devices_for_the_members_to_come(says):
    notes, labels = declaring(task_group("worker", 3) | says, member_of="worker"), {"applicationId": "job"}
    cluster = fleet(*member("m0", 1, labels, notes), sizes=(3,), queues=queues(a=at_most({GPU: 3}), b={}))
    template = decode_claim(json.dumps(device_claim("template")).encode())
    cluster.context.apply([Change(CLAIM_TEMPLATES.key, template.key, template.uid, template)])
    assert placed(cluster) == {}
    cluster.now += 30  # placeholders are made once the other members have failed to come
    assert (len(placed(cluster) | placed(cluster)), used(cluster), len(cluster.in_use())) == (3, 3, 3)
    cluster.add(*own("rival", queue="b"))
    assert placed(cluster) == {}
    cluster.add(*member("m1", 1, labels, notes), *member("m2", 1, labels, notes))
    assert (set(placed(cluster)), used(cluster), set(cluster.in_use().values())) == ({"m1", "m2"}, 3, {1})


def test_a_gang_is_tried_again_when_a_members_status_names_its_claim():
    (early, early_claim), (late, late_claim) = replica("early"), replica("late")
    for each in (early, late):
        each["metadata"]["labels"] = {POD_GROUP: "job"}
    cluster = fleet(pod_group("job", 2), early, early_claim, late | {"status": {}}, late_claim, sizes=(2,))
    assert placed(cluster) == {}
    cluster.add(late)
    assert placed(cluster).keys() == {"early", "late"}
