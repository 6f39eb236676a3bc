"""`shim dump` and `shim dry-run` learn kinds, fields and annotations from what plugins declare."""

import json

import pytest

from shim.model.resources import POD_GROUPS
from shim.offline.dump import dump
from shim.offline.live_source import listed_kinds
from shim.sandbox.objects import manifest, node, pod
from tests.cli.test_dry_run import JSON, nodes_of, reasons_of
from tests.offline.builders import inventory_of
from tests.planner.builders import gang, replicas
from tests.plugins.example_groups import GROUPS
from tests.plugins.maintenance import EXEMPT, WINDOWS
from tests.plugins.test_new_filter import window
from tests.plugins.test_new_gang_api import group, members

pytestmark = pytest.mark.usefixtures("registered")


@pytest.fixture
def through_dump(shim):
    def run(*cluster):
        dumped = json.loads(b"".join(dump(inventory_of(*cluster))))["items"]
        assert "hunter2" not in json.dumps(dumped)
        result = shim(JSON, cluster=dumped)
        assert result.json == shim(JSON, cluster=cluster).json
        return result

    return run


def test_their_kinds_are_listed():
    assert {WINDOWS, GROUPS, POD_GROUPS} <= listed_kinds().keys()


def test_a_filter_reads_its_kind_and_its_annotation(through_dump):
    closed = window("n1") | {"spec": {"contact": "hunter2"}}
    result = through_dump(node("n1"), closed, pod("a", 1), pod("b", 1, annotations={EXEMPT: "true"}))
    assert nodes_of(result) == {"default/b": "n1"}


def test_two_kinds_of_one_name_are_kept_apart(through_dump):
    result = through_dump(node("n1", 8), *gang("g", 2), group("g", 3), *members("g", 2))
    assert nodes_of(result).keys() == {"default/g-0", "default/g-1"}
    assert {each["message"] for each in result.json["waiting"]} == {"only 2 of the 3 pods that the gang needs exist"}


def test_a_gang_of_volcanos_is_not_bound_in_part(through_dump):
    result = through_dump(node("n1", 2), *replicas("v", 4, annotations={"scheduling.k8s.io/group-name": "v"}))
    assert (nodes_of(result), set(reasons_of(result).values())) == ({}, {"WaitingForGang"})


def test_their_manifests_are_applied_and_checked(shim):
    assert shim(JSON, cluster=[node("n1"), *gang("g", 1)], new=[group("g", 2), *members("g", 2)]).code == 0
    misspelt = manifest(GROUPS.api_version, GROUPS.kind, "g", spec={"sizes": 2})
    assert "spec.sizes is ignored: did you mean size?" in shim("dry-run", cluster=[node("n1"), misspelt]).err
    assert "spec.size must be a whole number" in shim("dry-run", cluster=[node("n1"), group("g", "two")]).err
