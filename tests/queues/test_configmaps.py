import base64
import gzip
from dataclasses import replace

import pytest

from shim.model.errors import UserError
from shim.queues.configmaps import merge_config_maps
from shim.queues.routing import is_routed
from shim.webhook.identity import Sender
from shim.webhook.policy import Review
from tests.webhook.test_policy import OPTIONS

PROCESS = "admissionController.filtering.processNamespaces"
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
        ("service.volumeBindTimeout", "10", "with its unit"),
        ("service.placeholderFsGroup", "", "a whole number from 0"),
        ("service.clusterID", "east", "did you mean service.clusterId?"),
        ("admissionController.filtering.defaultQueue", "root.a", "remove it"),
    ],
)
def test_what_neither_limits_nor_protects_leaves_the_default_and_gets_a_warning(key, value, fix):
    settings = merge_config_maps({"data": {key: value}})
    assert settings.model_copy(update={"ignored": {}}) == merge_config_maps()
    assert [key in warning and fix in warning for warning in settings.warnings] == [True]


def routed(settings):
    review = Review(OPTIONS, settings, Sender("sue"), "", {})
    return [name for name in ("a-batch", "web", "kube-system") if replace(review, namespace=name)._is_routed()]


@pytest.mark.parametrize(
    "data",
    [{PROCESS: "*-batch"}, {PROCESS[:-1]: "-batch$"}, {PROCESS.lower(): "-batch$"}, {BYPASS: "web,("}],
    ids=["value", "letter", "case", "bypass"],
)
def test_a_slip_in_routing_keeps_the_last_good_value_and_without_one_routes_nothing(data):
    good = merge_config_maps({"data": {PROCESS: "-batch$", BYPASS: "web"}})
    assert list(merge_config_maps({"data": data}).slips) == list(data)
    assert routed(merge_config_maps({"data": data})) == []
    edited = {PROCESS: "-batch$"} | data if BYPASS in data else data
    assert routed(merge_config_maps({"data": edited}, last_good=good)) == ["a-batch"]


def test_a_flag_that_cannot_be_read_trusts_nobody():
    access = "admissionController.accessControl."
    settings = merge_config_maps({"data": {access + "trustControllers": "no", access + "bypassAuth": "yes"}})
    assert (settings.trust_controllers, settings.bypass_auth, len(settings.slips)) == (False, False, 2)


@pytest.mark.parametrize(
    ("first", "second", "misplaced"),
    [
        ({}, {"queues.yml": ""}, ("queues.yml",)),
        ({}, {"config": "partitions: []"}, ("config",)),
        ({"queues.yaml": ""}, {"Queue.yaml": ""}, ("Queue.yaml",)),
        ({"service.policyGroup": "prod"}, {"queues.yaml": ""}, ("queues.yaml",)),
        ({}, {"queues.yaml": "", "service.policygroup": "prod"}, ("service.policygroup",)),
        ({}, {"queues.yaml": "", "queues.yaml.bak": "partitions: []"}, ()),
        ({}, {"notes.yaml": "owner: sue"}, ()),
    ],
)
def test_a_queue_file_under_a_key_that_is_not_read_is_a_slip(first, second, misplaced):
    settings = merge_config_maps({"data": first}, {"data": second})
    assert settings.misplaced == tuple(settings.slips) == misplaced


def test_keys_that_tune_yunikorn_itself_pass_in_silence():
    data = {"log.level": "INFO", "kubernetes.qps": "5", "service.schedulingInterval": "1s", "queues_text": "x"}
    assert merge_config_maps({"data": data}) == merge_config_maps()


def test_a_broken_archive_of_one_setting_routes_nothing_and_leaves_the_others():
    settings = merge_config_maps({"data": {"service.clusterId": "east"}, "binaryData": {PROCESS + ".gz": "cGxhaW4="}})
    assert (routed(settings), list(settings.slips), settings.cluster_id) == ([], [PROCESS], "east")


@pytest.mark.parametrize("value", ["no", "flase"])
def test_a_namespace_is_not_routed_against_an_annotation_that_may_forbid_it(value):
    assert not is_routed(merge_config_maps(), "lab", {"yunikorn.apache.org/namespace.enableYuniKorn": value})
