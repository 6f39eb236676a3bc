"""An edit of the queues harms no running work."""

import random

import pytest

from shim.queues import last_good, placement
from shim.sandbox.objects import node
from tests.planner.builders import cores, queued, replicas
from tests.queues.files import file, queue, rule

PROTECTED = {"preemption.policy": "disabled"}


@pytest.fixture(params=["", "job"], ids=["no id", "an id"])
def app(request):
    return request.param


def restart(sim):
    """With only what the ConfigMap holds of the queues."""
    stored = last_good.decode(last_good.encode(sim.state.quotas.config))
    sim.restart()
    sim.context = type(sim.context)(type(sim.state)(sim.profile, sim.state.ownership))
    sim.context.configure(stored)
    sim.publish(sorted(sim.stored.values(), key=lambda each: each.kind == "Pod"))
    sim.configure(stored.text)


@pytest.fixture(params=["live", "restarted", "edited twice"])
def edit(request):
    def edit(sim, text):
        sim.configure(text)
        if request.param == "restarted":
            restart(sim)
        if request.param == "edited twice":
            sim.configure(text + "# again\n")

    return edit


def used(sim, path):
    return sim.state.quotas.usage_of(f"root.{path}").used.get("cpu", 0) // 1000


def test_a_removed_queue_keeps_its_guarantee_and_counts_in_those_above(start, edit, app):
    def queues(*more):
        return file(queue("org", *more, queue("c"), max=cores(4)), queue("b", guaranteed=cores(4)))

    sim = start(node("n1", 4), *replicas("a", 4, "org.a", app=app), queues=queues(queue("a", guaranteed=cores(3))))
    edit(sim, queues())
    assert (used(sim, "org.a"), used(sim, "org")) == (4, 4)
    sim.add(*replicas("b", 4, "b"), queued("late", "org.a"))
    sim.run(600)
    assert (len(sim.evicted), sim.why("late")[0]) == (1, "ApplicationRejected")


def test_an_application_in_a_removed_queue_grows_only_within_its_old_limits(start, edit):
    limits = [{"users": ["sue"], "maxresources": cores(1)}]
    pods = queued("sue", "a", app="s", user="sue"), queued("bob", "a", app="b", user="bob")
    sim = start(node("n1"), *pods, queues=file(queue("a", max=cores(3), limits=limits), queue("b")))
    edit(sim, file(queue("b")))
    sim.add(queued("sue-more", "a", app="s", user="sue"), *replicas("more", 2, "a", app="b", user="bob"))
    sim.run()
    assert sim.placements().keys() == {"sue", "bob", "more-0"}


def team(name, most=8, **keys):
    return queue(name, guaranteed=cores(min(most, 6)), max=cores(most), **keys)


def template(name):
    made = {"resources": {"guaranteed": cores(6), "max": cores(8)}}
    by_namespace = rule("tag", "namespace", create=True, parent=rule("fixed", name))
    return file(queue(name, parent=True, childtemplate=made), rules=[by_namespace])


# The file and the queue that pods name, before and after.
RENAMES = {
    "a leaf": (file(team("old")), "old", file(team("new")), "new"),
    "and resized": (
        file(queue("old", guaranteed=cores(2), max=cores(9)), team("b")),
        "old",
        file(team("b"), team("new")),
        "new",
    ),
    "two, resized": (
        file(team("old", 7, submitacl="sue"), team("b", 3, submitacl="bob")),
        "old",
        file(team("c", 4, submitacl="bob"), team("new", submitacl="sue")),
        "new",
    ),
    "a parent, resized": (file(team("x", 7, queues=[queue("a")])), "x.a", file(team("y", queues=[queue("a")])), "y.a"),
    "a parent": (file(queue("x", team("a"), team("b"))), "x.a", file(queue("y", team("a"), team("b"))), "y.a"),
    "moved": (file(team("a", 7)), "a", file(queue("org", team("a"))), "org.a"),
    "by a rule": (
        file(team("old", 9), rules=[rule("fixed", "old")]),
        "",
        file(team("new"), rules=[rule("fixed", "new")]),
        "",
    ),
    "made by a rule": (template("old"), "", template("new"), ""),
}


@pytest.mark.parametrize("case", RENAMES)
@pytest.mark.parametrize("room", [7, 16], ids=["full", "roomy"])
def test_a_teams_next_job_in_a_renamed_queue_neither_evicts_its_last_nor_passes_the_max(start, edit, app, case, room):
    before, old, after, new = RENAMES[case]
    sim = start(node("n1", room), *replicas("first", 7, old, app=app), queues=before)
    edit(sim, after)
    sim.add(queued("next", new, 4))
    sim.run(600)
    assert (sim.evicted, sim.why("next")[0]) == ([], "QuotaExceeded")
    sim.delete(*(f"first-{number}" for number in range(7)))
    sim.run()
    assert (sim.placements().keys(), sim.state.quotas.config.kept) == ({"next"}, {})


@pytest.mark.parametrize("case", RENAMES)
@pytest.mark.parametrize("times", [2, 3])
def test_a_rename_that_is_undone_leaves_the_work_under_both_names_within_one_max(start, edit, app, case, times):
    before, old, after, new = RENAMES[case]
    sim = start(node("n1", 32), queued("first", old, 3, app=app), queues=before)
    edit(sim, after)
    sim.add(queued("second", new, 3, app=app and "other"))
    sim.run()
    for text, _ in (steps := [(before, old), (after, new)][: times - 1]):
        edit(sim, text)
    sim.add(queued("next", steps[-1][1], 4))
    sim.run(600)
    assert sim.placements().keys() == {"first", "second"}


def test_a_queue_for_other_people_is_not_charged_for_a_removed_one(start, edit):
    sim = start(node("n1", 16), queued("first", "a", 8), queues=file(team("a", submitacl="sue")))
    edit(sim, file(team("b", submitacl="bob")))
    sim.add(queued("next", "b", 8))
    sim.run()
    assert used(sim, "b") == 8 and "next" in sim.placements()


@pytest.mark.parametrize("who", [{"users": ["sue"]}, {"users": ["*"]}, {"groups": ["dev"]}], ids=str)
def test_a_rename_gives_no_user_or_group_their_limit_twice(start, edit, app, who):
    limits, sue = [who | {"maxresources": cores(2)}], {"user": "sue", "groups": ["dev"]}
    sim = start(node("n1"), queued("first", "old", 2, app=app, **sue), queues=file(team("old", limits=limits)))
    edit(sim, file(team("new", limits=limits)))
    sim.add(queued("next", "new", **sue))
    sim.run()
    assert sim.placements().keys() == {"first"}


@pytest.mark.parametrize("case", RENAMES)
def test_a_pod_that_is_being_bound_during_an_edit_drains_with_its_queue(start, app, case):
    before, old, after, new = RENAMES[case]
    sim = start(node("n1", 16), queues=before)
    sim.add(queued("first", old, 7, app=app))
    binds = sim.step()
    sim.configure(after)
    sim.add(queued("next", new, 4))
    sim.run()
    assert sim.placements() == {}
    sim.carry_out(binds)
    sim.run(600)
    assert sim.placements().keys() == {"first"}
    assert sim.state.quotas.apps[sim.entry("first").app].queue.draining


def test_a_guarantee_that_comes_with_the_new_name_is_not_taken_from_the_old(start, edit, app):
    sim = start(node("n1", 4), *replicas("first", 4, "a", app=app), queues=file(queue("a")))
    edit(sim, file(queue("org", team("a"))))
    sim.add(queued("next", "org.a", 2))
    sim.run(600)
    assert sim.evicted == []


def test_a_leaf_that_is_given_children_keeps_its_pods_and_settings_until_they_end(start, edit, app):
    other = queue("b", guaranteed=cores(4))
    sim = start(
        node("n1", 4),
        *replicas("old", 3, "a", app=app),
        queues=file(queue("a", max=cores(3), properties=PROTECTED), other),
    )
    edit(sim, file(queue("a", queue("dev")), other))
    sim.add(queued("dev", "a.dev", 4), queued("b", "b", 4))
    sim.run(600)
    assert (used(sim, "a"), sim.evicted, sim.why("dev")[0]) == (3, [], "QuotaExceeded")
    sim.delete("b", "old-0", "old-1", "old-2")
    sim.run()
    assert sim.placements().keys() == {"dev"}


def test_an_application_goes_on_in_a_queue_that_was_given_children(start, edit):
    sim = start(node("n1"), queued("driver", "a", app="job"), queues=file(queue("a")))
    edit(sim, file(queue("a", queue("dev"))))
    sim.add(queued("executor", "a", app="job"))
    sim.run()
    assert used(sim, "a") == 2


def test_a_removed_queue_that_a_rule_can_make_takes_new_work(start, edit, app):
    rules = [rule("provided", create=True)]
    sim = start(node("n1"), queued("old", "a", app=app), queues=file(queue("a", max=cores(2)), rules=rules))
    edit(sim, file(rules=rules))
    sim.add(*replicas("new", 2, "a"))
    sim.run()
    assert sim.placements().keys() == {"old", "new-0"}


TEAMS = queue("a", guaranteed=cores(2), submitacl="*"), queue("b", guaranteed=cores(2), submitacl="*")
ELSEWHERE = {
    "rule": file(*TEAMS, root={}, rules=[rule("fixed", "root.b")]),
    "ACL": file(TEAMS[0] | {"submitacl": "sue"}, TEAMS[1], root={}, rules=[rule("provided"), rule("fixed", "root.b")]),
}


@pytest.mark.parametrize("case", ELSEWHERE)
@pytest.mark.parametrize("bound", [{}, {"nodeName": "n1"}], ids=["ours", "another scheduler's"])
def test_running_pods_stay_where_the_rules_no_longer_put_them(start, edit, app, case, bound):
    sim = start(node("n1"), *replicas("a", 2, "a", app=app, **bound), queues=file(*TEAMS, root={}))
    edit(sim, ELSEWHERE[case])
    sim.add(queued("next", "a"))
    sim.run()
    assert (used(sim, "a"), used(sim, "b")) == (2, 1)


def test_the_first_queues_take_in_the_pods_that_ran_without_any(start, edit, app):
    sim = start(node("n1"), queued("a", "a", app=app))
    edit(sim, file(queue("a")))
    assert used(sim, "a") == 1


def test_a_pod_whose_queues_settings_are_lost_is_no_victim(start, app):
    sim = start(node("n1", 1), queued("a", "a", app=app), queues=file(*TEAMS))
    sim.context = type(sim.context)(type(sim.state)(sim.profile))
    sim.configure(file(TEAMS[1]))
    sim.restart()
    sim.add(queued("b", "b"))
    sim.run(600)
    assert (used(sim, "a"), sim.evicted) == (1, [])


def random_queues(rng):
    """Each team's leaf is guaranteed 2 wherever it is, so no edit lowers a guarantee."""
    leaves = {name: queue(name, guaranteed=cores(2), submitacl=rng.choice("**x")) for name in rng.sample("abcde", 3)}
    paths, tops = [], [queue("taker", guaranteed=cores(64), submitacl="*")]
    for name, leaf in leaves.items():
        form = rng.randrange(3)
        tops.append([leaf, queue(f"org-{name}", leaf), leaf | {"queues": [queue("dev", guaranteed=cores(2))]}][form])
        paths.append([name, f"org-{name}.{name}", f"{name}.dev"][form])
    rules = [rule("provided", filter={"users": ["taker"]}), rng.choice([rule("provided"), rule("fixed", paths[0])])]
    return file(*tops, root={}, rules=rules), paths


@pytest.mark.parametrize("seed", range(30))
def test_no_series_of_edits_evicts_a_pod_that_was_within_its_guarantee(start, seed):
    rng = random.Random(seed)
    text, paths = random_queues(rng)
    sim = start(node("n1", 6), queues=text)
    for number, path in enumerate(paths[:2]):
        sim.add(queued(f"p{number}", path, app=rng.choice(["", f"job{number}"])))
    sim.run()
    sim.delete(*sim.pods().keys() - sim.placements().keys())
    sim.add(queued("taker", "taker", 6, user="taker"))
    for _ in range(5):
        sim.configure(random_queues(rng)[0])
        if rng.random() < 0.5:
            restart(sim)
        sim.run(60)
        sim.check()
    assert sim.evicted == []


def test_an_edit_runs_the_placement_rules_once_for_applications_that_are_alike(start, monkeypatch):
    jobs = [queued(f"{name}-{number}", name, app=f"{name}-{number}") for name in "ab" for number in range(20)]
    sim = start(node("n1", 40), *jobs, queues=file(queue("a"), queue("b")))
    searches, search = [], placement._Search
    monkeypatch.setattr(placement, "_Search", lambda *args: searches.append(args) or search(*args))
    sim.configure(file(queue("a", max={"vcore": 20}), queue("b")))
    assert len(searches) < 10
    sim.add(queued("more-a", "a", "1m"))
    sim.run()
    assert sim.why("more-a")[0] == "QuotaExceeded"
