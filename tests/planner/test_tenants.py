"""Tenants are bound to namespaces, share nothing through an id, and cannot keep what they have borrowed."""

from itertools import permutations

import pytest

from shim.cache.listers import TRUSTS_DAEMON_SETS
from shim.cache.state import Ownership
from shim.model.membership import RECORDED_QUEUE
from shim.planner.decisions import Preempt
from shim.sandbox.objects import namespace, node
from tests.planner.builders import cores, driver, executors, nodes, queued, replicas
from tests.planner.test_identity import ACCOUNT, UNGUARDED, used
from tests.planner.test_sharing import terminate
from tests.queues.files import file, queue, rule


def bound(selector, name="a", *children, **keys):
    return queue(name, *children, properties={"submit.namespaces": selector}, **keys)


def owned_by(kind, name, pod, uid=None):
    pod["metadata"]["ownerReferences"] = [{"kind": kind, "name": name, "uid": uid or name, "controller": True}]
    return pod


BINDINGS = {
    "on the leaf": file(queue("a", bound("team=a", "b"))),
    "above a wider one": file(bound("team=a", "a", bound("team", "b"))),
    "above a made queue": file(bound("team=a", parent=True), rules=[rule("provided", create=True)]),
    "in a template": file(
        queue("a", parent=True, childtemplate={"properties": {"submit.namespaces": "team=a"}}),
        rules=[rule("provided", create=True)],
    ),
}


@pytest.mark.parametrize("queues", BINDINGS.values(), ids=BINDINGS)
def test_a_queue_takes_only_its_namespaces_and_follows_their_labels(start, queues):
    spaces = [namespace(name, labels={"team": name}) for name in "ab"]
    pods = [queued(f"of-{name}", "a.b", namespace=name) for name in "ab"]
    sim = start(node("n1"), *spaces, *pods, queues=queues, ownership=UNGUARDED)
    reason, message = sim.pods()["of-b"].condition
    assert (sim.placements().keys(), reason) == ({"of-a"}, "ApplicationRejected")
    assert "namespace b lacks the labels that root.a" in message and "(submit.namespaces: team=a)" in message
    sim.add(namespace("b", labels={"team": "a"}), namespace("a"))
    sim.run()
    assert used(sim, "root.a.b") == 2000


@pytest.mark.parametrize(("selector", "admitted"), [("team!=b", False), ("kubernetes.io/metadata.name=new", True)])
def test_a_namespace_that_is_not_known_yet_is_judged_only_by_its_name(start, selector, admitted):
    sim = start(node("n1"), queued("p", "a", namespace="new"), queues=file(bound(selector)))
    assert bool(sim.placements()) == admitted


@pytest.mark.parametrize(
    ("user", "ownership", "told"),
    [
        ("sue", UNGUARDED, "service account and not for sue, because no webhook guards user.info: admit the group"),
        ("", Ownership(), "taken for nobody, because no user is recorded"),
        (ACCOUNT, Ownership(), "add it to admissionController.accessControl.operatorUsers"),
        ("eve", Ownership(), "its submitter, in the groups ops: add the user"),
    ],
)
def test_a_pod_that_an_acl_rejects_is_told_who_it_was_taken_for(start, user, ownership, told):
    queues = file(queue("a", submitacl="sue"), root={})
    sim = start(node("n1"), queued("p", "a", user=user, groups=["ops"]), queues=queues, ownership=ownership)
    assert told in sim.why("p")[1]


@pytest.mark.parametrize("restarts", [False, True])
def test_two_users_who_share_an_id_share_no_queue_and_no_limit(start, restarts):
    queues = file(*(queue(name, limits=[{"users": ["*"], "maxresources": cores(2)}]) for name in "ab"))
    sim = start(node("n1", 8), queued("z", "a", app="train", user="sue"), queues=queues)
    sim.add(*replicas("bobs", 3, "b", app="train", user="bob"))
    sim.run(1)
    if restarts:
        sim.restart()
    sim.add(*replicas("sues", 2, app="train", user="sue"))
    sim.run(1)
    assert (used(sim, "root.a"), used(sim, "root.b")) == (2000, 2000)


@pytest.mark.parametrize("restarts", [False, True])
def test_two_users_who_share_an_id_share_no_gang_and_keep_their_executors(start, restarts):
    def of(user, pod):
        pod["metadata"] |= dict.fromkeys(("name", "uid"), f"{user}-{pod['metadata']['name']}")
        return pod

    sim = start(*nodes(6), queues=file(queue("sue"), queue("bob")))
    for user in ("sue", "bob"):
        sim.add(of(user, driver("train", 2, user, user=user, serviceAccountName="trainer")))
        sim.run(1)
    if restarts:
        sim.restart()
    assert len(sim.placeholders()) == 4
    owner = sim.entry("bob-train-driver").pod
    sim.add(*(owned_by("Pod", owner.name, of("bob", each), owner.uid) for each in executors("train", 2, user=ACCOUNT)))
    sim.run(1)
    assert [sim.entry(name).pod.membership.user for name in sim.placeholders()] == ["sue", "sue"]
    assert (used(sim, "root.sue"), used(sim, "root.bob")) == (3000, 3000)


def test_a_driver_that_is_listed_after_its_executor_still_leads_it(start):
    first = queued("z", "a", app="job", user="sue", serviceAccountName="trainer")
    sim = start(node("n1"), first, queues=file(queue("a", submitacl="sue"), root={}))
    sim.add(owned_by("Pod", "z", queued("executor", app="job", user=ACCOUNT), sim.entry("z").pod.uid))
    sim.run(1)
    sim.restart()
    assert (len(sim.state.quotas.apps), used(sim, "root.a")) == (1, 2000)


def test_with_an_application_per_owner_plain_jobs_count_one_each(start):
    pods = [owned_by("Job", f"j{job}", each) for job in range(5) for each in replicas(f"j{job}", 2, "a")]
    queues = file(queue("a", maxapplications=2))
    assert len(start(node("n1", 16), *pods, queues=queues).placements()) == 10
    sim = start(node("n1", 16), *pods, queues=queues, ownership=Ownership(app_per_owner=True))
    assert sim.placements().keys() == {"j0-0", "j0-1", "j1-0", "j1-1"}


def test_an_owners_placeholders_are_in_its_application(start):
    first = owned_by("Job", "j", driver("", 2, "a"))
    first["metadata"]["name"] = "first"
    sim = start(*nodes(3), first, queues=file(queue("a", maxapplications=1)), ownership=Ownership(app_per_owner=True))
    sim.run(1)
    assert (len(sim.placements()), len(sim.state.quotas.apps)) == (3, 1)


def test_an_application_keeps_its_place_between_two_steps_for_its_grace(start):
    queues = file(queue("a", maxapplications=1, properties={"application.grace": "30s"}))
    sim = start(node("n1"), queued("step-1", "a", app="flow"), queues=queues)
    sim.add(queued("newcomer", "a", app="other"))
    sim.delete("step-1")
    sim.run(29)
    sim.add(queued("step-2", "a", app="flow"))
    sim.run(60)
    assert sim.placements().keys() == {"step-2"}
    sim.delete("step-2")
    sim.run(29)
    assert not sim.placements()
    sim.run(2)
    assert sim.placements().keys() == {"newcomer"}


SHARED = file(queue("a", guaranteed=cores(1)), queue("b"))


@pytest.mark.parametrize("trusted", [False, True])
def test_naming_a_daemon_set_protects_a_pod_only_in_a_trusted_namespace(start, trusted):
    sim = start(node("n1", 1), owned_by("DaemonSet", "d", queued("b", "b")), queues=SHARED)
    sim.add(namespace("default", labels={TRUSTS_DAEMON_SETS: str(trusted).lower()}), queued("a", "a"))
    sim.run(30)
    assert sim.evicted == ([] if trusted else ["b"])


@pytest.mark.parametrize(("home", "evicted"), [("default", []), ("kube-system", ["a"])])
def test_naming_a_daemon_set_lets_a_pod_preempt_only_from_a_trusted_namespace(start, home, evicted):
    sim = start(node("n1", 1), queued("a", "a"), queues=SHARED)
    sim.add(owned_by("DaemonSet", "d", queued("b", "b", priority=10, namespace=home)))
    sim.run(30)
    assert sim.evicted == evicted


@pytest.mark.parametrize(
    ("keys", "graces"),
    [({}, [600]), ({"properties": {"preemption.grace": "2h"}}, [7200]), ({"guaranteed": cores(1)}, [])],
    ids=["borrowed", "with its queue's grace", "within its own guarantee"],
)
def test_a_borrower_that_is_deleted_with_days_of_grace_is_cut_short(start, keys, graces):
    queues = file(queue("a", guaranteed=cores(1)), queue("b", **keys))
    sim = start(node("n1", 1), queued("b", "b"), queues=queues, slow_victims=True)
    terminate(sim, "b", after=3 * 86400)
    sim.add(queued("a", "a"))
    plans = [each for each in sim.run(60) if isinstance(each, Preempt)]
    assert [eviction.grace_seconds for plan in plans for eviction in plan.evictions] == graces


@pytest.mark.parametrize("last", ["the queues", "the labels"])
@pytest.mark.parametrize(
    ("labels", "believed"),
    [({"team": "a"}, False), ({"team": "a", TRUSTS_DAEMON_SETS: "true"}, True), ({"infrastructure": "yes"}, True)],
)
def test_another_scheduler_s_pod_passes_for_a_daemon_set_s_unless_it_is_a_tenant_s(start, labels, believed, last):
    sim = start(node("n1"), owned_by("DaemonSet", "d", queued("p", nodeName="n1", scheduler="other")))
    steps = [lambda: sim.configure(file(bound("team=a"))), lambda: sim.add(namespace("default", labels=labels))]
    for step in steps if last == "the labels" else reversed(steps):
        step()
    assert sim.entry("p").belongs_to_node == believed


@pytest.mark.parametrize("order", list(permutations(range(4))))
def test_executors_are_charged_to_their_own_driver_in_whatever_order_they_are_listed(start, order):
    pods = []
    for user in ("sue", "bob"):
        running = {"app": "train", "nodeName": "n1", "annotations": {RECORDED_QUEUE: f"root.{user}"}}
        first = queued(user, user, user=user, serviceAccountName="trainer", **running)
        first["metadata"]["uid"] = user
        pods += [first, owned_by("Pod", user, queued(f"of-{user}", user=ACCOUNT, **running))]
    queues = file(queue("sue", submitacl="sue"), queue("bob", submitacl="bob"), root={})
    sim = start(node("n1"), *(pods[number] for number in order), queues=queues)
    assert (used(sim, "root.sue"), used(sim, "root.bob")) == (2000, 2000)
