"""What a tenant can write on a pod proves nothing."""

import pytest

from shim.cache.state import Ownership
from shim.model.membership import RECORDED_QUEUE
from shim.sandbox.objects import node
from tests.planner.builders import cores, driver, executors, nodes, queued, replicas
from tests.queues.files import file, queue, rule

UNGUARDED = Ownership(trusts_user_info=False)
ACCOUNT = "system:serviceaccount:default:trainer"


def used(sim, path):
    return sim.state.quotas.usage_of(path).used.get("cpu", 0)


def test_without_a_webhook_the_user_is_the_service_account(start):
    pods = queued("a", "a", user="sue"), queued("b", "b", user="sue", serviceAccountName="trainer")
    sim = start(
        node("n1"),
        *pods,
        queues=file(queue("a", submitacl="sue"), queue("b", submitacl="*"), root={}),
        ownership=UNGUARDED,
    )
    assert (sim.why("a")[0], sim.placements().keys()) == ("ApplicationRejected", {"b"})
    assert sim.entry("b").pod.membership.user == ACCOUNT


def test_a_new_user_name_on_each_pod_does_not_multiply_a_users_limit(start):
    pods = [queued(f"p{number}", "a", user=f"u{number}") for number in range(3)]
    queues = file(queue("a", limits=[{"users": ["*"], "maxresources": cores(1)}]))
    assert len(start(node("n1"), *pods, queues=queues, ownership=UNGUARDED).placements()) == 1


def test_naming_another_namespaces_application_does_not_spend_its_users_limit(start):
    queues = file(queue("a", limits=[{"users": ["*"], "maxresources": cores(2)}]))
    sim = start(node("n1"), queued("a", "a", app="job", user="sue"), queues=queues)
    sim.add(*replicas("b", 3, "a", app="job", user="eve", namespace="other"), queued("c", "a", app="job", user="sue"))
    sim.run()
    assert sim.placements().keys() == {"a", "b-0", "b-1", "c"}


def test_placeholders_are_charged_to_their_owners_account(start):
    sim = start(*nodes(3), driver("job", 2, serviceAccountName="trainer"), ownership=UNGUARDED)
    sim.run(1)
    assert {sim.entry(name).pod.membership.user for name in sim.placeholders()} == {ACCOUNT}
    sim.add(*executors("job", 2))
    sim.run()
    assert (len(sim.placements()), sim.placeholders()) == (3, {})


CLOSED = {
    "by an ACL": file(queue("a", submitacl="sue"), queue("default", submitacl="*"), root={}),
    "by the namespace": file(queue("a"), queue("default"), rules=[rule("tag", "namespace")]),
}


@pytest.mark.parametrize("queues", CLOSED.values(), ids=CLOSED)
def test_a_forged_queue_annotation_charges_no_queue_that_would_refuse_the_pod(start, queues):
    forged = queued("p", app="job", user="eve", nodeName="n1", annotations={RECORDED_QUEUE: "root.a"})
    sim = start(node("n1"), forged, queues=queues)
    assert (used(sim, "root.a"), used(sim, "root.default")) == (0, 1000)


@pytest.mark.parametrize("restarts", [False, True])
def test_a_new_acl_makes_no_running_pod_a_victim(start, restarts):
    def queues(acl):
        return file(
            queue("a", guaranteed=cores(1), submitacl=acl), queue("b", guaranteed=cores(1), submitacl="*"), root={}
        )

    sim = start(node("n1", 1), queued("a", "a", app="a", user="eve"), queues=queues("*"))
    sim.configure(queues("sue"))
    if restarts:
        sim.restart()
    sim.add(queued("b", "b"))
    sim.run(600)
    assert sim.evicted == []


@pytest.mark.parametrize(
    "closed", [{"submitacl": "sue"}, {"submitacl": "*", "limits": [{"users": ["eve"], "maxresources": cores(1)}]}]
)
def test_naming_another_users_application_passes_no_acl_and_no_limit(start, closed):
    first = queued("a", "a", app="job", user="sue", serviceAccountName="trainer")
    sim = start(node("n1"), first, queues=file(queue("a", **closed), root={}))
    sim.add(queued("eves", "a", cpu=2, app="job", user="eve"), queued("executor", app="job", user=ACCOUNT))
    sim.run()
    assert sim.placements().keys() == {"a", "executor"}
    assert "user eve" in sim.why("eves")[1]
