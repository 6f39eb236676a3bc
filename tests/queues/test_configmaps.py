import base64
import gzip

import pytest

from shim.model.errors import UserError
from shim.queues.configmaps import merge_config_maps

BYPASS = "admissionController.filtering.bypassNamespaces"


def packed(data):
    return base64.b64encode(gzip.compress(data)).decode()


def test_without_maps_everything_is_the_default():
    settings = merge_config_maps(None, {"data": None})
    assert (settings.queues_text, settings.cluster_id, settings.volume_bind_timeout) == (None, "mycluster", 600)
    assert (settings.hot_refresh, settings.disable_gang_scheduling, settings.warnings) == (True, False, ())


def test_later_maps_win_key_by_key():
    first = {"data": {"queues.yaml": "one", "service.clusterId": "east", "service.volumeBindTimeout": "1m30s"}}
    settings = merge_config_maps(first, None, {"data": {"queues.yaml": "two", "service.placeholderRunAsUser": "0"}})
    assert (settings.queues_text, settings.cluster_id) == ("two", "east")
    assert (settings.volume_bind_timeout, settings.placeholder_user, settings.placeholder_group) == (90, 0, None)


def test_the_policy_group_names_the_key():
    data = {"service.policyGroup": "prod", "prod.yaml": "one", "queues.yaml": "two"}
    assert merge_config_maps({"data": data}).queues_text == "one"


def test_a_compressed_key_beats_the_plain_key_of_its_own_map_only():
    both = {"data": {"queues.yaml": "plain"}, "binaryData": {"queues.yaml.gz": packed("packed\r\n".encode("utf-16"))}}
    assert merge_config_maps(both).queues_text == "packed\n"
    assert merge_config_maps(both, {"data": {"queues.yaml": "later"}}).queues_text == "later"


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (packed(b" " * 5 * 2**20), "limit of 4 MiB"),
        (packed(b"partitions: []")[:24], "not a complete gzip file"),
        ("cGxhaW4=", "not a complete gzip file"),
        ("?", "not base64"),
    ],
    ids=["bomb", "cut", "plain", "not base64"],
)
def test_a_broken_archive_is_an_error_and_never_the_default_queues(value, reason):
    with pytest.raises(UserError, match=reason):
        merge_config_maps({"binaryData": {"queues.yaml.gz": value}})


def test_lists_of_expressions():
    patterns = merge_config_maps({"data": {BYPASS: "^kube-, -dev$ ,"}}).bypass_namespaces
    assert [pattern.text for pattern in patterns] == ["^kube-", "-dev$"]


@pytest.mark.parametrize(
    ("key", "value", "fix"),
    [
        (BYPASS, "(", "not a regular expression"),
        ("service.disableGangScheduling", "yes", "write true or false"),
        ("service.volumeBindTimeout", "10", "with its unit"),
        ("service.placeholderFsGroup", "-1", "a whole number from 0"),
        ("service.clusterID", "east", "did you mean service.clusterId?"),
        ("queues.yml", "", "queues are read from queues.yaml"),
    ],
)
def test_what_cannot_be_taken_leaves_the_default_and_gets_a_warning(key, value, fix):
    settings = merge_config_maps({"data": {key: value}})
    assert settings.model_copy(update={"ignored": {}}) == merge_config_maps()
    assert [key in warning and fix in warning for warning in settings.warnings] == [True]


def test_keys_that_tune_yunikorn_itself_pass_in_silence():
    data = {"log.level": "INFO", "kubernetes.qps": "5", "service.schedulingInterval": "1s", "queues_text": "x"}
    assert merge_config_maps({"data": data}) == merge_config_maps()
