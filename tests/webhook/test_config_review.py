import pytest

from shim.sandbox.objects import config_map
from shim.webhook.config_review import review_config_map
from shim.webhook.identity import RefusedError
from tests.queues.files import file, queue

GOOD, BAD = file(queue("a")), file(queue("a.b"), queue("c", max={"vcore": 0.5}))
BROKEN_ARCHIVE = {"binaryData": {"queues.yaml.gz": "AAAA"}}


def queues(name, text, **keys):
    return config_map(name, {"queues.yaml": text, **keys})


def maps(first=None, second=None):
    return {"first": first, "second": second}


def test_a_refusal_lists_every_fault():
    with pytest.raises(RefusedError, match=r"refuse queues.yaml:\nline 7: 'a.b' .*\nline 11: vcore"):
        review_config_map(queues("second", BAD), maps(queues("first", GOOD)))


def test_warnings_reach_the_author():
    edited = queues("first", file(queue("a", properties={"owner": "sue"})), **{"service.clusterID": "x"})
    assert review_config_map(edited, maps()) == [
        "unknown key 'service.clusterID'; did you mean service.clusterId?",
        "queues.yaml, line 9: unknown property 'owner' is ignored; remove it",
    ]


def test_the_verdict_is_on_the_merged_maps():
    assert review_config_map(queues("first", BAD), maps(second=queues("second", GOOD))) == []
    with pytest.raises(RefusedError):
        review_config_map(config_map("second", {}), maps(queues("first", BAD), queues("second", GOOD)))


def test_faults_that_were_there_before_only_warn():
    assert len(review_config_map(queues("second", BAD, other="x"), maps(second=queues("second", BAD)))) == 2
    assert "gzip" in review_config_map(queues("first", GOOD), maps(second=BROKEN_ARCHIVE))[0]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"queues.yaml": file(queue("a", properties={"preemption.policy": "disable"}))}, "line 9: .* disabled"),
        ({"queues.yml": GOOD}, "queues are read from queues.yaml"),
        ({"admissionController.filtering.processNamespaces": "*-batch"}, "not a regular expression"),
    ],
    ids=["property", "key", "setting"],
)
def test_a_slip_is_refused_when_it_is_written_and_blocks_no_other_edit(data, cause):
    slipped = config_map("second", data)
    with pytest.raises(RefusedError, match=cause):
        review_config_map(slipped, maps(queues("first", GOOD)))
    with pytest.raises(RefusedError, match=cause):
        review_config_map(config_map("second", {key: text + " " for key, text in data.items()}), maps(None, slipped))
    assert len(review_config_map(config_map("second", data | {"log.level": "INFO"}), maps(None, slipped))) == 1


def test_nothing_of_another_map_is_quoted():
    other = queues("first", BAD, **{"admissionController.accessControl.externalUsers": "(sue", "service.x": ""})
    assert review_config_map(config_map("second", {}), maps(other)) == [
        "ConfigMap first has a mistake; see `shim check`"
    ]
    with pytest.raises(RefusedError, match=r"queues.yaml:\nConfigMap first has a mistake; see `shim check`$"):
        review_config_map(config_map("second", {}), maps(other, queues("second", GOOD)))


def test_a_broken_archive_is_refused():
    with pytest.raises(RefusedError, match="gzip"):
        review_config_map(config_map("first", {}) | BROKEN_ARCHIVE, maps())


def test_another_releases_map_is_not_judged():
    assert review_config_map(queues("other", BAD), maps()) == []
