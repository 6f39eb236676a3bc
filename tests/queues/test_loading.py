"""What a file that loads means, and what in it earns a warning."""

import json
import random
import re
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from shim.queues.loading import load_queues
from shim.queues.reading.schema import json_schema
from shim.queues.tree import DEFAULT_CONFIG
from tests.queues.files import config, file, only, queue, rule

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLES = re.findall(r"```yaml\n(partitions:.*?)```", (DOCS / "queues.md").read_text(), re.DOTALL)

WARNINGS = {
    "cpu beside vcore": (file(queue("a", max={"cpu": 4, "vcore": 8})), "vcore is given too", "cpu: 4"),
    "a note": (file(queue("a", properties={"owner": "sue"})), "is ignored", "owner: sue"),
    "unknown order": (
        file(queue("a", properties={"application.sort.policy": "lifo"})),
        "the default applies",
        "application.sort.policy: lifo",
    ),
    "back-off": (
        file(queue("a", properties={"application.unschedasks.backoff": 5})),
        "not supported",
        "application.unschedasks.backoff: 5",
    ),
    "quota preemption": (
        file(preemption={"quotapreemptionenabled": True}),
        "not supported",
        "quotapreemptionenabled: true",
    ),
    "resolver": (file(usergroupresolver={"type": "ldap"}), "'ldap' resolver is not supported", "usergroupresolver:"),
    "no ACL anywhere": (file(queue("a"), queue("b"), root={}), "nobody may submit to root.a and 1 more", "- name: a"),
    "ACL below a wildcard": (file(queue("a", submitacl="sue")), "keeps nobody out", "submitacl: sue"),
    "service account": (file(root={"submitacl": "system:sa"}), "YuniKorn ignores", "submitacl: system:sa"),
    "expression among names": (file(rules=[rule("user", filter={"users": ["a", "b*"]})]), "only entry", "- b*"),
    "label as a tag": (file(rules=[rule("tag", "team")]), "pod labels are not tags", "value: team"),
    "root as a parent rule": (file(rules=[rule("user", parent=rule("fixed", "root"))]), "root.root", "parent:"),
    "fixed queue with children": (file(queue("a", queue("b")), rules=[rule("fixed", "a")]), "never", "- name: fixed"),
}


@pytest.mark.parametrize("case", WARNINGS)
def test_one_warning(case):
    text, reason, line = WARNINGS[case]
    loaded = load_queues(text)
    message, at = only(loaded.warnings, text)
    assert (loaded.errors, at) == ((), line)
    assert reason in message


@pytest.mark.parametrize("text", [None, "", "\n", "# nothing yet\n", "---\n"])
def test_no_configuration_is_the_default(text):
    assert load_queues(text).config is DEFAULT_CONFIG


def test_the_defaults_text_says_what_it_does():
    assert load_queues(DEFAULT_CONFIG.text).config == replace(DEFAULT_CONFIG, custom=True)


def test_quantities_get_kubernetes_names_and_units():
    written = {"vcore": "1k", "memory": "2 Gi", "nvidia.com/gpu": 0, "pods": "010", "ephemeral-storage": "1E", "cpu": 1}
    leaf = config(queue("a", max=written, guaranteed={"vcore": "500m"})).queues["root.a"]
    assert leaf.max == {"cpu": 10**6, "memory": 2**31, "nvidia.com/gpu": 0, "pods": 10, "ephemeral-storage": 10**18}
    assert leaf.guaranteed == {"cpu": 500}


def test_root_is_put_on_top_and_paths_are_lower_case():
    queues = load_queues("partitions: [{queues: [{name: Dev, queues: [{name: on}, {name: 010}]}]}]").config.queues
    assert list(queues) == ["root", "root.dev", "root.dev.on", "root.dev.010"]
    assert (queues["root.dev.on"].parent, queues["root"].parent) == ("root.dev", None)
    assert queues["root.dev.on"].lineage == ("root.dev.on", "root.dev", "root")
    assert [one.is_leaf for one in queues.values()] == [False, False, True, True]


def test_anchors_merges_nulls_and_old_spellings():
    text = """
    partitions:
      - queues:
          - &team {name: a, parent: yes, maxapplications: 010, properties: ~, limits: null}
          -
          - {<<: *team, name: b, parent: off}
    """
    queues = load_queues(text).config.queues
    assert [(one.is_leaf, one.max_applications) for one in queues.values()] == [(False, 0), (False, 8), (True, 8)]


def test_properties_pass_down_except_fences_and_offsets():
    properties = {
        "application.sort.policy": "fair",
        "application.sort.priority": "Disabled",
        "priority.policy": "fence",
        "priority.offset": -5,
        "preemption.policy": "fence",
        "preemption.delay": "1m30s",
        "preemption.inside": "priority",
    }
    _, parent, child = config(queue("a", queue("b"), properties=properties)).queues.values()
    assert (parent.priority_fence, parent.priority_offset, parent.preemption_policy) == (True, -5, "fence")
    assert (child.priority_fence, child.priority_offset, child.preemption_policy) == (False, 0, "default")
    assert (child.fair, child.sort_by_priority, child.preemption_delay, child.preempts_inside) == (
        True,
        False,
        90,
        True,
    )


def test_disabled_preemption_passes_down_until_a_child_says_otherwise():
    children = queue("b"), queue("c", properties={"preemption.policy": "default"})
    queues = config(queue("a", *children, properties={"preemption.policy": "disabled"})).queues
    assert (queues["root.a.b"].preemption_policy, queues["root.a.c"].preemption_policy) == ("disabled", "default")


def test_partition_settings():
    sort = {"type": "binpacking", "resourceweights": {"vcore": 4, "nvidia.com/gpu": 0.5}}
    loaded = config(nodesortpolicy=sort, preemption={"enabled": False})
    assert (loaded.binpacking, loaded.preemption_enabled, loaded.custom) == (True, False, True)
    assert loaded.resource_weights == {"cpu": 4, "nvidia.com/gpu": 0.5}


def test_only_the_default_partition_counts():
    loaded = load_queues("partitions: [{name: gpu, queues: [{name: a}]}, {queues: [{name: b, submitacl: '*'}]}]")
    assert list(loaded.config.queues) == ["root", "root.b"]
    assert [warning.message for warning in loaded.warnings] == [
        "partition 'gpu' stays idle: pods go to the partition named default"
    ]


def test_the_examples_in_the_docs_load_without_a_warning():
    assert EXAMPLES
    assert {(loaded.errors, loaded.warnings) for loaded in map(load_queues, EXAMPLES)} == {((), ())}


def test_the_published_schema_is_current():
    assert json.loads((DOCS / "schemas/queues.json").read_text()) == json_schema()


def slots(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots(value[key])


def test_damage_anywhere_gives_a_verdict_and_never_a_crash():
    rng = random.Random(5)
    junk = ["null", '""', '"*"', '"root"', '"a.b"', "-1", "true", "[]", "[[]]", '["x"]', "{}", '{"x": {}}', "[{}]"]
    original = json.dumps(yaml.safe_load(EXAMPLES[0]))
    for _ in range(400):
        data = json.loads(original)
        for holder, key in rng.sample(list(slots(data)), 3):
            holder[key] = json.loads(rng.choice(junk))
        loaded = load_queues(json.dumps(data))
        assert (loaded.config is None) == bool(loaded.faults)
