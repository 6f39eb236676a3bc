import pytest

from shim.planner.decisions import Bind
from shim.sandbox.objects import GPU, namespace, node, pod
from tests.planner.builders import cores, queued, replicas
from tests.queues.files import file, queue, rule

FAIR = {"application.sort.policy": "fair"}


def order(sim):
    """The initials of the pods, as they were bound."""
    return "".join(each.entry.pod.name[0] for each in sim.decisions if isinstance(each, Bind))


def arriving(sim, *batches):
    """Each batch a second after the last, and then a node for all."""
    for batch in batches:
        sim.add(*batch)
        sim.run(1)
    sim.add(node("n1", 64))
    sim.run()
    return order(sim)


def test_without_a_configuration_pods_go_by_priority_and_then_age(start):
    batches = [pod("z", 1)], [pod("y", 2, namespace="other")], [pod("x", 1), pod("p", 1, priority=1)]
    assert arriving(start(), *batches) == "pzyx"


def test_sibling_queues_take_turns_in_proportion_to_their_guarantees(start):
    sim = start(queues=file(queue("a", guaranteed=cores(2)), queue("b", guaranteed=cores(4))))
    assert arriving(sim, replicas("a", 3, "a"), replicas("b", 6, "b")) == "abbabbabb"


def test_a_queues_share_is_that_of_its_scarcest_resource(start):
    sim = start(
        *replicas("a", 2, "a", requests={GPU: 1}), *replicas("b", 4, "b", 2), queues=file(queue("a"), queue("b"))
    )
    sim.add(node("n1", 16, resources={GPU: 2}))
    sim.run()
    assert order(sim) == "abbbba"


def test_shares_are_weighed_level_by_level(start):
    sim = start(queues=file(queue("team", queue("x"), queue("y")), queue("c")))
    assert arriving(sim, replicas("x", 2, "team.x"), replicas("y", 2, "team.y"), replicas("c", 4, "c")) == "xcycxcyc"


@pytest.mark.parametrize(("properties", "expected"), [({}, "zzaa"), (FAIR, "zaza")], ids=["fifo", "fair"])
def test_applications_in_a_leaf(start, properties, expected):
    sim = start(queues=file(queue("a", properties=properties)))
    assert arriving(sim, replicas("z", 2, "a", app="z"), replicas("a", 2, "a", app="a")) == expected


@pytest.mark.parametrize(
    ("root", "b", "expected"),
    [
        pytest.param({}, {}, "bbaa", id="the highest priority goes first"),
        pytest.param({}, {"priority.offset": "-6"}, "aabb", id="an offset is added"),
        pytest.param({}, {"priority.policy": "fence"}, "abab", id="a fence hides it"),
        pytest.param({"application.sort.priority": "disabled"}, {}, "baba", id="or it only breaks ties"),
    ],
)
def test_priority_between_queues(start, root, b, expected):
    sim = start(queues=file(queue("a"), queue("b", properties=b), root={"submitacl": "*", "properties": root}))
    assert arriving(sim, replicas("a", 2, "a"), replicas("b", 2, "b", priority=5)) == expected


def test_a_pod_that_does_not_fit_does_not_block_the_line(start):
    assert arriving(start(queues=file(queue("a"))), [queued("huge", "a", 99)], [queued("small", "a")]) == "s"


def test_a_parents_max_binds_all_its_children_until_one_pod_leaves(start):
    queues = file(queue("team", queue("a"), queue("b"), max=cores(3)))
    sim = start(node("n1"), *replicas("a", 2, "team.a"), *replicas("b", 2, "team.b"), queues=queues)
    assert sim.why("b-1")[1].startswith("queue root.team uses 3 of at most 3 cpu")
    sim.delete("a-0")
    sim.run()
    assert "b-1" in sim.placements()


def test_a_pod_larger_than_its_queue_is_told_so(start):
    sim = start(node("n1"), queued("a", "a", 3), queues=file(queue("a", max=cores(2))))
    assert sim.why("a") == ("QuotaExceeded", "queue root.a may use at most 2 cpu, so 3 can never fit")


def test_a_limit_of_1e_admits_work_and_a_request_of_50e_waits(start):
    queues = file(queue("a", max={"memory": "1E", "vcore": "1P"}), queue("b"))
    sim = start(node("n1"), queued("a", "a", memory="1Gi"), queued("b", "b", memory="50E", priority=9), queues=queues)
    assert sim.placements() == {"a": "n1"}


def test_surplus_applications_wait_while_running_ones_grow(start):
    queues = file(queue("a", maxapplications=1))
    sim = start(node("n1"), queued("first", "a", app="1"), queued("second", "a", app="2"), queues=queues)
    assert sim.why("second") == ("QuotaExceeded", "queue root.a already runs 1 of at most 1 applications")
    sim.add(queued("more", "a", app="1"))
    sim.delete("first")
    sim.add(queued("first", "a", app="1", nodeName="n1"))
    sim.run()
    assert sim.placements().keys() == {"first", "more"}
    sim.delete("first", "more")
    sim.run()
    assert sim.placements().keys() == {"second"}


def test_each_user_has_a_limit_of_their_own_and_a_group_shares_one(start):
    limits = [{"groups": ["dev"], "maxresources": cores(3)}, {"users": ["*"], "maxresources": cores(2)}]
    pods = [each for user in ("ann", "bob") for each in replicas(user, 3, "a", user=user, groups=["dev"])]
    sim = start(node("n1"), *pods, queues=file(queue("a", limits=limits)))
    assert sim.placements().keys() == {"ann-0", "ann-1", "bob-0"}
    assert sim.why("ann-2")[1].startswith("user ann in queue root.a uses 2 of at most 2 cpu")
    assert sim.why("bob-1")[1].startswith("group dev in queue root.a uses 3 of at most 3 cpu")


def test_a_namespaces_annotation_is_its_quota_and_is_followed_live(start):
    def quota(cpu):
        return namespace("default", annotations={"yunikorn.apache.org/namespace.quota": f'{{"cpu": "{cpu}"}}'})

    sim = start(node("n1"), quota(1), *replicas("a", 3))
    assert len(sim.placements()) == 1
    sim.add(quota(2))
    sim.run()
    assert len(sim.placements()) == 2


@pytest.mark.parametrize(("path", "user"), [("a", "eve"), ("typo", "sue")], ids=["closed to the user", "absent"])
def test_a_pod_that_no_queue_takes_is_told_why_and_runs_once_one_does(start, path, user):
    sim = start(node("n1"), queued("a", path, user=user), queues=file(queue("a", submitacl="sue"), root={}))
    reason, message = sim.why("a")
    assert (reason, f"root.{path}" in message) == ("ApplicationRejected", True)
    sim.configure(file(queue(path, submitacl=user), root={}))
    sim.run()
    assert sim.placements() == {"a": "n1"}


def test_naming_another_namespaces_application_does_not_get_round_the_acl(start):
    queues = file(queue("a", submitacl="sue"), root={})
    sim = start(node("n1"), queued("a", "a", app="job", user="sue"), queues=queues)
    sim.add(queued("b", app="job", user="eve", namespace="other"))
    sim.run()
    assert sim.why("other/b")[0] == "ApplicationRejected"


def test_a_lowered_max_evicts_nobody_and_starts_no_more(start):
    sim = start(node("n1"), *replicas("a", 4, "a"), queues=file(queue("a", max=cores(3))))
    sim.configure(file(queue("a", max=cores(1))))
    sim.delete("a-0")
    sim.run(600)
    assert (sim.placements().keys(), sim.evicted) == ({"a-1", "a-2"}, [])


@pytest.mark.parametrize("restarts", [False, True])
def test_a_running_application_keeps_its_queue_and_a_waiting_one_is_placed_anew(start, restarts):
    def routed_to(name):
        return file(queue("old", max=cores(1)), queue("new"), rules=[rule("fixed", f"root.{name}")])

    sim = start(node("n1"), *replicas("a", 2, app="a"), queued("b", app="b"), queues=routed_to("old"))
    sim.configure(routed_to("new"))
    if restarts:
        sim.restart()
    sim.run()
    assert sim.placements().keys() == {"a-0", "b"}
    assert [sim.state.quotas.usage_of(path).used["cpu"] for path in ("root.old", "root.new")] == [1000, 1000]
