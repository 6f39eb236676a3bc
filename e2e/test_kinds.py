"""Optional kinds, versions and plugins' kinds on a real API server."""

import json
from pathlib import Path

from e2e.support import wait_for, why_waiting
from e2e.support.workloads import pod_group_definition
from e2e.test_informer import Mirror
from shim.kube import informer
from shim.kube.client import Client
from shim.kube.credentials import load_credentials
from shim.model.resources import NODE_RESOURCE_TOPOLOGIES, POD_GROUPS
from shim.plugins.gangs.coscheduling import POD_GROUP
from shim.sandbox.objects import manifest, node, pod
from tests.cli.test_dry_run import JSON, nodes_of
from tests.kube.running import until
from tests.planner.builders import gang
from tests.plugins.conftest import registered, save, shim  # noqa: F401
from tests.plugins.example_groups import GROUPS
from tests.plugins.test_new_gang_api import members

OLDER_GROUPS = GROUPS.at_each_version()[1]


def define(api, resource):
    definition = pod_group_definition()
    definition["metadata"]["name"] = f"podgroups.{resource.group}"
    definition["spec"]["group"], definition["spec"]["versions"][0]["name"] = resource.api_version.split("/")
    api.create(definition)
    wait_for(lambda: api.lists(resource))


def create_group(api, resource, name, **spec):
    api.json("POST", resource.path("default"), manifest(resource.api_version, resource.kind, name, spec=spec))


def test_a_forbidden_kind_stops_nothing_else_and_is_followed_once_allowed(api, proxy, scheduler):
    define(api, POD_GROUPS)
    create_group(api, POD_GROUPS, "broken", minMember="two")
    api.create_many([node("n1", 8), pod("alone", 1), pod("b", labels={POD_GROUP: "broken"}), *gang("g", 2)])
    refusal = proxy.inject(403, path="/podgroups")
    process = scheduler(kubeconfig=proxy.kubeconfig)
    wait_for(lambda: api.placements().keys() == {"alone"})
    assert process.metric("shim_kind_unavailable", kind=POD_GROUPS.key, reason="forbidden") == 1
    assert process.metric("shim_kind_unavailable", kind=NODE_RESOURCE_TOPOLOGIES.key, reason="absent") == 1
    assert f"{POD_GROUPS.key} is forbidden" in process.logs()
    proxy.remove(refusal)
    wait_for(lambda: len(api.placements()) == 3)
    assert process.metric("shim_kind_unavailable", kind=POD_GROUPS.key) == 0
    wait_for(lambda: "PodGroup default/broken: spec.minMember: Expected `int" in why_waiting(api, "b"))


async def test_a_kind_is_followed_at_the_version_that_appears(cluster, api, monkeypatch):
    monkeypatch.setattr(informer, "ABSENT_POLL_SECONDS", 0.1)
    async with Client(load_credentials(cluster.kubeconfig)) as client:
        groups = Mirror(client, GROUPS)
        await until(lambda: groups.informer.unavailable == "absent")
        define(api, OLDER_GROUPS)
        create_group(api, OLDER_GROUPS, "g", size=1)
        await until(lambda: len(groups) == 1)
        assert (groups.informer.resource, groups.informer.unavailable) == (OLDER_GROUPS, "")


def test_two_kinds_of_one_name_go_through_a_dump(cluster, api, registered, shim):  # noqa: F811
    define(api, POD_GROUPS)
    define(api, OLDER_GROUPS)
    create_group(api, OLDER_GROUPS, "g", size=3, unread="hunter2")
    api.create_many([node("n1", 8), *gang("g", 2), *members("g", 2)])
    assert shim(f"dump --kubeconfig {cluster.kubeconfig} -o dump.json").code == 0
    dumped = json.loads(Path("dump.json").read_text())["items"]
    assert {each["apiVersion"]: each["spec"] for each in dumped if each["kind"] == "PodGroup"} == {
        POD_GROUPS.api_version: {"minMember": 2},
        OLDER_GROUPS.api_version: {"size": 3},
    }
    for result in shim(JSON, cluster=dumped), shim(f"{JSON} --kubeconfig {cluster.kubeconfig}"):
        assert nodes_of(result).keys() == {"default/g-0", "default/g-1"}
        assert "only 2 of the 3 pods" in json.dumps(result.json["waiting"])
