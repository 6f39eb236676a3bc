"""Each file breaks one rule, and is refused with that one fault, at the line to edit."""

import pytest

from shim.queues.loading import load_queues
from tests.queues.files import file, only, queue, rule


def limited(*limits, **keys):
    return file(queue("a", limits=list(limits), **keys))


def limit(users=(), groups=(), apps=1, **resources):
    return {"users": list(users), "groups": list(groups), "maxapplications": apps, "maxresources": resources}


def nested(outer, inner):
    return file(queue("a", queue("b", queue("c", limits=[inner])), limits=[outer]))


FAULTS = {
    "unknown key": (file(queue("a", maxApplications=1)), "did you mean maxapplications?", "maxApplications: 1"),
    "unknown key without a value": (file(queue("a", colour=None)), "the keys here are name, parent", "colour: null"),
    "property outside properties": (
        file(queue("a", **{"priority.offset": 1})),
        "under the queue's",
        "priority.offset: 1",
    ),
    "repeated key": ("partitions: []\npartitions: []\n", "key 'partitions' repeats line 1", "partitions: []"),
    "parent rule as a list": (file(rules=[rule("user", parent=[rule("user")])]), "a mapping, not a list", "parent:"),
    "queue as a bare name": (file("a"), "an entry of queues must be a mapping, not 'a'", "- a"),
    "flag that is none": (file(queue("a", parent="maybe")), "must be true or false", "parent: maybe"),
    "negative count": (file(queue("a", maxapplications=-1)), "must be 0 or more", "maxapplications: -1"),
    "file that is a list": ("- a\n", "the file must be a mapping", "- a"),
    "tab": ("partitions:\n\t- name: a\n", "indent with spaces", "- name: a"),
    "pasted from a page": ("partitions:\n- name:\xa0a\n  queues: []\n", "line 2 has a no-break space", "queues: []"),
    "pasted with its fence": ("```yaml\npartitions: []\n```\n", "Markdown fence", "```yaml"),
    "bare star": ("partitions:\n- queues:\n  - submitacl: *\n", "needs quotes", "- submitacl: *"),
    "control character": ("# é é é é é\npartitions: \x00\n\n\n", "control character", "partitions: \x00"),
    "unrendered template": ("partitions: {{ .Values.x }}\n", "render it", "partitions: {{ .Values.x }}"),
    "partition twice": (
        "partitions:\n- queues: []\n- {name: Default, queues: []}",
        "twice",
        "- {name: Default, queues: []}",
    ),
    "partition without queues": ("partitions:\n- name: default\n", "has no queues", "- name: default"),
    "fault in an idle partition": ("partitions:\n- name: gpu\n", "has no queues", "- name: gpu"),
    "root with a max": (file(root={"max": {"vcore": 1}}), "root cannot have", "resources:"),
    "two sets of root limits": (
        file(root={"limits": [limit(["sue"])]}, limits=[limit(["bob"])]),
        "differ from root's",
        "limits:",
    ),
    "three ACL fields": (file(queue("a", adminacl="a b c")), "more than one blank", "adminacl: a b c"),
    "two blanks in an ACL": (file(queue("a", adminacl="a  b")), "more than one blank", "adminacl: a  b"),
    "limit for nobody": (limited(limit()), "neither users nor groups", "- users: []"),
    "illegal user": (limited(limit(["1st"])), "'1st' is not a user name", "- 1st"),
    "user twice": (limited(limit(["sue"]), limit(["sue"])), "user sue has two limits", "- sue"),
    "name after the wildcard": (limited(limit(["*", "sue"])), "put * last", "- sue"),
    "lone group wildcard": (limited(limit(groups=["*"])), "needs a limit for a named group", "- '*'"),
    "limit of nothing": (limited(limit(["sue"], apps=0)), "sets neither", "- users:"),
    "limit above its queue's applications": (
        limited(limit(["sue"], apps=3), maxapplications=2),
        "above the 2 of root.a",
        "maxapplications: 3",
    ),
    "limit above its queue's max": (limited(limit(["sue"], vcore=3), max={"vcore": 2}), "max of root.a, 2", "vcore: 3"),
    "dot in a name": (file(queue("a.b")), "is not a queue name", "- name: a.b"),
    "no name": (file({"parent": True}), "has no name", "- parent: true"),
    "siblings that differ by case": (file(queue("a"), queue("A")), "root.a is there twice", "- name: A"),
    "fraction": (file(queue("a", max={"memory": "0.5Gi"})), "write 512Mi", "memory: 0.5Gi"),
    "fraction of a core": (file(queue("a", max={"vcore": 1.5})), "write 1500m", "vcore: 1.5"),
    "GB": (file(queue("a", max={"memory": "10GB"})), "write 10G", "memory: 10GB"),
    "capital K": (file(queue("a", max={"pods": "1K"})), "not a whole number", "pods: 1K"),
    "milli of memory": (file(queue("a", max={"memory": "500m"})), "only vcore takes", "memory: 500m"),
    "beyond 64 bits": (file(queue("a", max={"vcore": "10P"})), "too large", "vcore: 10P"),
    "bad template quantity": (
        file(queue("a", parent=True, childtemplate={"resources": {"max": {"memory": "-1"}}})),
        "whole",
        "memory: '-1'",
    ),
    "guarantee above max": (file(queue("a", guaranteed={"vcore": 2}, max={"vcore": 1})), "its max of 1", "vcore: 2"),
    "max above a grandparent's": (
        file(queue("a", queue("b", queue("c", max={"vcore": 2})), max={"vcore": 1})),
        "the 1 of root.a",
        "vcore: 2",
    ),
    "guarantees add up through a parent without one": (
        file(queue("a", queue("b", *(queue(n, guaranteed={"pods": 2}) for n in "cd")), guaranteed={"pods": 3})),
        "guaranteed pods 4 in all, but root.a has guaranteed 3",
        "pods: 3",
    ),
    "guarantees above max": (
        file(queue("a", *(queue(n, guaranteed={"pods": 2}) for n in "cd"), max={"pods": 3})),
        "has max 3",
        "pods: 3",
    ),
    "unknown rule": (file(rules=[rule("group")]), "unknown placement rule 'group'", "- name: group"),
    "tag without a value": (file(rules=[rule("tag")]), "needs a value", "- name: tag"),
    "filter type": (file(rules=[rule("user", filter={"type": "block"})]), "neither allow nor deny", "type: block"),
    "broken expression": (file(rules=[rule("user", filter={"users": ["(a"]})]), "not a regular expression", "- (a"),
    "look-ahead": (file(rules=[rule("user", filter={"users": ["(?!a)"]})]), "not a regular expression", "- (?!a)"),
    "lone illegal name": (file(rules=[rule("user", filter={"groups": ["1st"]})]), "neither a group name", "- 1st"),
    "fixed queue is absent": (file(rules=[rule("fixed", "a")]), "root.a, which does not exist", "- name: fixed"),
    "fixed queue below a leaf": (
        file(queue("a"), rules=[rule("fixed", "a.b", create=True)]),
        "root.a is a leaf",
        "- name: fixed",
    ),
    "fixed queue is a parent": (
        file(queue("a", parent=True), rules=[rule("fixed", "a")]),
        "is a parent queue",
        "- name: fixed",
    ),
    "children do not stand in for the parent flag": (
        file(queue("a", queue("b")), rules=[rule("user", parent=rule("fixed", "a"))]),
        "needs parent: true",
        "- name: user",
    ),
    "path from root with a parent": (
        file(rules=[rule("fixed", "root.a", parent=rule("user"))]),
        "cannot have a parent rule",
        "value: root.a",
    ),
    "node sort type": (file(nodesortpolicy={"type": "Fair"}), "neither fair nor binpacking", "type: Fair"),
    "negative weight": (file(nodesortpolicy={"resourceweights": {"vcore": -1}}), "negative", "vcore: -1"),
    "child without maxapplications": (file(queue("a", queue("b"), maxapplications=2)), "from 1 to 2", "- name: b"),
    "child with more applications": (
        file(queue("a", queue("b", maxapplications=3), maxapplications=2)),
        "the 2 of root.a",
        "maxapplications: 3",
    ),
    "limit above an ancestor's": (
        nested(limit(["sue"], vcore=1), limit(["sue"], vcore=2)),
        "the 1 of user sue in root.a",
        "vcore: 2",
    ),
    "limit above an ancestor's wildcard": (
        nested(limit(["*"], vcore=1), limit(["sue"], vcore=2)),
        "the 1 of user * in root.a",
        "vcore: 2",
    ),
    "limit drops an ancestor's maxapplications": (
        nested(limit(groups=["dev"]), limit(groups=["dev"], apps=0, vcore=1)),
        "from 1 to 1",
        "maxapplications: 0",
    ),
}


@pytest.mark.parametrize("case", FAULTS)
def test_one_fault(case):
    text, reason, line = FAULTS[case]
    loaded = load_queues(text)
    message, at = only(loaded.faults, text)
    assert (loaded.config, at) == (None, line)
    assert reason in message


def test_a_named_limit_above_beats_the_wildcard_beside_it():
    outer = [limit(["sue"], vcore=4), limit(["*"], vcore=1)]
    assert load_queues(file(queue("a", queue("b", limits=[limit(["sue"], vcore=3)]), limits=outer))).faults == ()


def test_faults_of_shape_and_of_meaning_come_together_in_line_order():
    text = file(queue("a", typo=1), queue("b", max={"memory": "1.5"}), queue("c.d"), rules=[rule("nope")])
    lines = [text.splitlines()[fault.line - 1].strip() for fault in load_queues(text).faults]
    assert lines == ["typo: 1", "memory: '1.5'", "- name: c.d", "- name: nope"]


def test_a_mistyped_key_is_not_reported_again_as_missing():
    assert len(load_queues(file(queue("a", queue("b", maxaplications=1), maxapplications=2))).faults) == 1


def test_messages_cannot_steer_a_terminal():
    (fault,) = load_queues(file(queue("a\x1b[2J\u202e"))).faults
    assert r"'a\x1b[2J\u202e'" in fault.message


def chain(depth):
    return queue("q", chain(depth - 1)) if depth else queue("leaf")


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))
LIMITS = {
    "size": ("#" * (4 * 2**20 + 1), "limit of 4 MiB"),
    "nesting": ("[" * 101 + "]" * 101, "limit of 100 levels"),
    "nesting without end": ("[" * 100_000, "nest"),
    "nesting by aliases": ("a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99)), "100 levels"),
    "alias expansion": (LAUGHS, "limit of 300,000 values"),
    "long text by aliases": (f"a: &a {'x' * 2**20}\nb: [{'*a,' * 20}]", "limit of 300,000 values"),
    "alias of itself": ("a: &a [*a]", "names no anchor"),
    "queue depth": (file(chain(31)), "limit of 32 levels"),
    "resource types": (file(queue("a", max={f"x/{n}": 1 for n in range(101)})), "limit of 100 resources"),
}


@pytest.mark.parametrize("case", LIMITS)
def test_stated_limits(case):
    text, reason = LIMITS[case]
    (fault,) = load_queues(text).faults
    assert reason in fault.message


def test_a_flood_of_faults_is_cut_short():
    faults = load_queues("".join(f"key{n}: 1\n" for n in range(1000))).faults
    assert (len(faults), faults[-1].message) == (101, "more from here on are left out")
