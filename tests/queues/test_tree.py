"""Queues that rules make, and the user and group pots that an application is charged to."""

import subprocess
import sys

import pytest

from shim.queues.placement import RECOVERY_QUEUE
from shim.queues.tree import DEFAULT_CONFIG, Limit
from tests.queues.files import config, queue, rule

NAMESPACE = "yunikorn.apache.org/namespace."
TEMPLATE = {
    "maxapplications": 3,
    "properties": {"priority.offset": 7},
    "resources": {"guaranteed": {"vcore": 1}, "max": {"vcore": 2}},
}
TEAMS = config(
    queue(
        "teams",
        queue("fixed"),
        queue("inner", parent=True),
        childtemplate=TEMPLATE,
        properties={"application.sort.policy": "fair", "preemption.inside": "priority"},
    ),
    rules=[rule("provided", create=True)],
)


def size(made):
    return made.guaranteed, made.max, made.max_applications


@pytest.mark.parametrize("path", ["root.teams.x", "root.teams.inner.x", "root.teams.made.x"])
def test_a_made_leaf_takes_the_nearest_template_and_not_its_parents_properties(path):
    made = TEAMS.resolve(path, {})
    assert size(made) == ({"cpu": 1000}, {"cpu": 2000}, 3)
    assert (made.priority_offset, made.fair, made.is_leaf, made.configured) == (7, False, True, False)


def test_preemption_inside_reaches_made_leaves():
    assert TEAMS.resolve("root.teams.x", {}).preempts_inside


def test_neither_template_nor_annotations_touch_a_configured_leaf_or_a_made_parent():
    annotations = {NAMESPACE + "maxApps": "9"}
    assert size(TEAMS.resolve("root.teams.fixed", annotations)) == ({}, {}, 0)
    leaf, parent, *configured = TEAMS.resolve_lineage("root.teams.made.x", annotations)
    assert (leaf.max_applications, size(parent), parent.is_leaf) == (9, ({}, {}, 0), False)
    assert [one.path for one in configured] == ["root.teams", "root"]


@pytest.mark.parametrize(
    ("key", "value", "guaranteed", "most"),
    [
        ("quota", '{"cpu": "1.5", "memory": "1G"}', {"cpu": 1000}, {"cpu": 1500, "memory": 10**9}),
        ("quota", '{"cpu": 4}', {"cpu": 1000}, {"cpu": 4000}),
        ("quota", '{"CPU": 0.5}', {"cpu": 500}, {"cpu": 500}),
        ("quota", '{"nvidia.com/gpu": 0}', {"cpu": 1000}, {"nvidia.com/gpu": 0}),
        ("max.cpu", "0", {"cpu": 0}, {"cpu": 0}),
        ("guaranteed", '{"cpu": "1.5"}', {"cpu": 1500}, {"cpu": 2000}),
        ("enableYuniKorn", "true", {"cpu": 1000}, {"cpu": 2000}),
        ("generateAppId", "true", {"cpu": 1000}, {"cpu": 2000}),
    ],
)
def test_an_annotation_replaces_only_its_own_part_of_the_template(key, value, guaranteed, most):
    made = TEAMS.resolve("root.teams.x", {NAMESPACE + key: value})
    assert (size(made), made.fault) == ((guaranteed, most, 3), "")


def test_protection_from_preemption_reaches_made_leaves():
    safe = config(
        queue("a", parent=True, properties={"preemption.policy": "disabled"}), rules=[rule("user", create=True)]
    )
    assert [safe.resolve(path, {}).preemption_policy for path in ("root.a.x", "root.x")] == ["disabled", "default"]


def test_the_old_quota_form_counts_for_what_the_new_leaves_out():
    old = {NAMESPACE + "max.cpu": "2", NAMESPACE + "guaranteed": '{"cpu": "1"}'}
    assert size(DEFAULT_CONFIG.resolve("root.x", old)) == ({"cpu": 1000}, {"cpu": 2000}, 0)
    assert DEFAULT_CONFIG.resolve("root.x", old | {NAMESPACE + "quota": '{"pods": "4"}'}).max == {
        "pods": 4,
        "cpu": 2000,
    }


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("quota", "cpu: 4"),
        ("quota", '{"gpu": 4}'),
        ("quota", '{"limits.nvidia.com/gpu": 4}'),
        ("quota", '{"cpu": null}'),
        ("qouta", '{"cpu": 4}'),
        ("maxapps", "4"),
        ("max.gpu", "4"),
        ("quota", '{"cpu": "-4"}'),
        pytest.param("quota", "[" * 100_000, id="deep"),
        ("guaranteed", '{"memory": "4GB"}'),
        ("max.memory", "lots"),
        ("maxApps", "-1"),
    ],
)
def test_an_unreadable_annotation_holds_the_queue_and_says_why(key, value):
    made = TEAMS.resolve("root.teams.x", {NAMESPACE + key: value})
    assert size(made) == size(TEAMS.resolve("root.teams.x", {}))
    assert NAMESPACE + key in made.fault
    assert (made.preemption_policy == "disabled") == (key == "guaranteed")


def test_a_path_that_no_rule_could_make_drains_below_its_ancestors():
    gone = config(queue("a", parent=True, childtemplate=TEMPLATE)).resolve("root.a.gone", {})
    assert (gone.draining, gone.lineage, size(gone)) == (True, ("root.a.gone", "root.a", "root"), ({}, {}, 0))
    assert TEAMS.resolve("root.teams.fixed.gone", {}).draining


@pytest.mark.parametrize("path", [RECOVERY_QUEUE, "", "elsewhere", "root..a", "root" + ".a" * 40])
def test_text_that_is_no_path_lands_in_the_recovery_queue(path):
    queue = DEFAULT_CONFIG.resolve(path, {NAMESPACE + "maxApps": "1"})
    assert (queue.lineage, queue.max_applications) == ((RECOVERY_QUEUE, "root"), 0)


def apps(count, **who):
    return {"maxapplications": count, **who}


LIMITED = config(
    queue("a", parent=True, limits=[apps(4, users=["sue"]), apps(3, groups=["dev", "ops"]), apps(2, groups=["*"])]),
    queue("b"),
    limits=[apps(9, users=["*"], maxresources={"vcore": 2}), apps(8, groups=["ops", "sre", "ann"])],
)


@pytest.mark.parametrize(
    ("path", "user", "groups", "pots"),
    [
        ("root.a.made", "sue", ["ops"], ["user sue root.a", "user sue root", "group ops root.a", "group ops root"]),
        ("root.a.made", "bob", ["ops", "dev"], ["user bob root", "group dev root.a"]),
        ("root.a.made", "bob", ["sre"], ["user bob root", "group * root.a"]),
        ("root.b", "bob", ["dev", "sre"], ["user bob root", "group sre root"]),
        ("root.b", "bob", ["dev"], ["user bob root"]),
        ("root.b", "ann", [], ["user ann root", "group ann root"]),
    ],
)
def test_an_application_is_charged_to_its_user_and_to_one_group(path, user, groups, pots):
    assert [f"{limit.account} {limit.queue}" for limit in LIMITED.limits(path, user, groups)] == pots


def test_the_user_wildcard_gives_each_user_the_whole_amount():
    assert LIMITED.limits("root.b", "bob", ["x"]) == (Limit("user bob", "root", {"cpu": 2000}, 9),)


def test_the_tree_and_placement_are_cheap_to_import():
    code = "import sys, shim.queues.placement; print([m for m in ('pydantic', 'yaml', 're2') if m in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
