"""Helm refuses a broken queue file, and no file that the scheduler takes."""

import pytest
import yaml

from shim.cache.usage_record import usage_name
from shim.queues.last_good import last_good_name
from shim.queues.loading import load_queues
from shim.queues.properties import ORDER_PROPERTIES, PROPERTIES
from shim.queues.reading.schema import json_schema
from tests.chart.rendering import CHART, IMAGE, HelmError, helm, render
from tests.queues.files import config_map, file, queue, rule
from tests.queues.test_loading import EXAMPLES, WARNINGS
from tests.queues.test_slips import MARKED, unmarked

BROKEN = {
    "line 1": "partitions: [",
    "no partitions": "# all gone\n",
    "queues[a].maxApplications: unknown key": file(queue("a", maxApplications=1)),
    "queues: must be a list": "partitions: [{queues: {name: root}}]",
    "0.5Ti is not a whole number": file(queue("a", max={"memory": "0.5Ti"})),
    "1.5 is not a whole number": file(queue("a", max={"vcore": 1.5})),
    "max.gpu: no pod asks": file(queue("a", max={"gpu": 1})),
    "max.gpu@a/b=c: no pod asks": file(queue("a", max={"gpu@a/b=c": 1})),
    "write RESOURCE@LABEL=VALUE": file(queue("a", max={"nvidia.com/gpu@H100": 1})),
    "guaranteed of pods is above": file(queue("a", guaranteed={"pods@m=x": 2, "pods@m=y": 2}, max={"pods": 3})),
    "default|fence|disabled": file(queue("a", properties={"preemption.policy": "disable"})),
    "provided|user": file(rules=[rule("namespace")]),
    "root: cannot have": file(root={"max": {"vcore": 1}}),
    "from 1 to 2": file(queue("a", queue("b"), maxapplications=2)),
    "needs users or groups": file(queue("a", limits=[{"maxapplications": 1}])),
    "root.a: is there twice": file(queue("a"), queue("A")),
    "root.a.b: a name has": file(queue("a.b")),
    "guaranteed of memory is above a max": file(queue("a", guaranteed={"memory": "1Gi"}, max={"memory": "1G"})),
    "root.a.b: its max of vcore": file(queue("a", queue("b", max={"vcore": 2}), max={"vcore": "1500m"})),
    "guaranteed more vcore": file(queue("a", *(queue(n, guaranteed={"vcore": 2}) for n in "bc"), max={"vcore": 3})),
}
THIRDS = [queue(name, guaranteed={"vcore": "100m"}) for name in ("b", "c", 0)]
GOOD = [*EXAMPLES, unmarked(MARKED), file(queue("a", *THIRDS, max={"vcore": "300m", "memory": 2**40})), "none"]
GOOD += ["\ufeff# on purpose\r\nnone\r\n", "%YAML 1.2\n---\n" + file(), "---\n# draft\n---\n" + file()]
GOOD.append(file(queue("a", guaranteed={"cpu@m=x": 2, "cpu@zone=y": 2}, max={"cpu": 3, "memory@m=x": "1Gi"})))
GOOD.append(file() + "- {name: idle, queues: [{name: a, resources: {max: {gpu: 1}}}]}\n")


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_file_is_refused_with_the_place_and_the_cause(cause):
    loaded = load_queues(BROKEN[cause])
    assert loaded.errors or loaded.config.built_in
    with pytest.raises(HelmError) as refusal:
        render(queues=BROKEN[cause])
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (file().encode("utf-16"), "save it as UTF-8"),
        (file().encode("utf-32"), "save it as UTF-8"),
        (yaml.safe_dump(config_map({"queues.yaml": file()})).encode(), "is a manifest"),
    ],
    ids=["UTF-16", "UTF-32", "a ConfigMap"],
)
def test_a_file_that_helm_cannot_pass_on_is_refused(tmp_path, saved, cause):
    (path := tmp_path / "queues.yaml").write_bytes(saved)
    with pytest.raises(HelmError, match=cause):
        helm("template", CHART, f"--set-file=queues={path}", values=IMAGE)


def test_what_the_scheduler_takes_is_written_as_it_is():
    for text in [*GOOD, *(case[0] for case in WARNINGS.values())]:
        assert not load_queues(text).errors
        assert render(queues=text)["ConfigMap", "yunikorn-defaults"]["data"] == {"queues.yaml": text}


def test_the_chart_knows_every_key_and_protection():
    table, schema = yaml.safe_load((CHART / "files/queue-keys.yaml").read_text()), json_schema()
    models = (schema, *schema["$defs"].values())
    assert sorted(map(sorted, table["shapes"].values())) == sorted(sorted(each["properties"]) for each in models)
    assert {key for key in table["patterns"] if "." in key} == PROPERTIES.keys() - ORDER_PROPERTIES


@pytest.mark.parametrize("name", ["yunikorn", "a" * 199 + ".b"])
def test_the_scheduler_finds_its_config_map_empty(name):
    objects = render(schedulerNames=[name])
    assert objects["ConfigMap", last_good_name(name)].keys() == {"apiVersion", "kind", "metadata"}
    assert objects["ConfigMap", usage_name(name)].keys() == {"apiVersion", "kind", "metadata"}
    rules = (rule for each in objects.values() for rule in each.get("rules", ()))
    assert ["get", "patch"] in [rule["verbs"] for rule in rules if usage_name(name) in rule.get("resourceNames", ())]
