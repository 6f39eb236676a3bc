"""Volcano's PodGroups, Kubernetes' own, and gangs by annotation, on a real API server."""

import pytest

from e2e.support import wait_for, why_waiting
from e2e.support.scheduler import ALONE
from e2e.support.workloads import pod_group_definition
from shim.model.membership import MIN_MEMBERS, VOLCANO_GROUP
from shim.plugins.gangs.volcano import VOLCANO_POD_GROUPS
from shim.sandbox.objects import manifest, node, pod


@pytest.fixture
def volcano(api):
    """As Volcano defines it: without a status subresource."""
    definition = pod_group_definition()
    definition["metadata"]["name"] = f"podgroups.{VOLCANO_POD_GROUPS.group}"
    definition["spec"]["group"] = VOLCANO_POD_GROUPS.group
    definition["spec"]["versions"][0] |= {"name": "v1beta1", "subresources": {}}
    api.create(definition)
    wait_for(lambda: api.lists(VOLCANO_POD_GROUPS))

    def create(name, **spec):
        api.json(
            "POST",
            VOLCANO_POD_GROUPS.path("default"),
            manifest(VOLCANO_POD_GROUPS.api_version, "PodGroup", name, spec=spec),
        )
        return lambda: api.json("GET", VOLCANO_POD_GROUPS.path("default", name)).get("status", {})

    return create


def workers(group, count):
    return [pod(f"{group}-{number}", 1, annotations={VOLCANO_GROUP: group}) for number in range(count)]


def test_volcanos_groups_are_admitted_before_they_have_pods_only_with_the_setting(api, kubelet, volcano, scheduler):
    early, job = volcano("early", minMember=2), volcano("job", minMember=2)
    api.create_many([node("n1", 3), *workers("early", 2)])
    process = scheduler(*ALONE)
    wait_for(lambda: len(api.placements()) == 2)
    process.kill()
    assert early() == job() == {}

    scheduler(*ALONE, "--admit-volcano-groups")
    broken = volcano("broken", minMember=1, networkTopology={"mode": "firm"})
    wait_for(lambda: job().get("phase") == broken().get("phase") == "Inqueue")
    api.create_many([*workers("job", 2), *workers("broken", 1)])
    wait_for(
        lambda: (
            "only 1 of the 2" in why_waiting(api, "job-0")
            and "spec.networkTopology.mode" in why_waiting(api, "broken-0")
        )
    )
    api.create(node("n2", 1))
    wait_for(lambda: early() == job() == {"phase": "Running", "running": 2})


def test_an_annotation_makes_a_gang_of_a_jobs_pods(api, cluster, scheduler):
    cluster.start_controller_manager(["job"])
    template = {"metadata": {"annotations": {MIN_MEMBERS: "3"}}, "spec": pod("", 1, restartPolicy="Never")["spec"]}
    api.create_many(
        [node("n1", 2), manifest("batch/v1", "Job", "train", spec={"parallelism": 3, "template": template})]
    )
    scheduler(*ALONE)
    pods = wait_for(lambda: len(found := api.list("Pod", "default")) == 3 and found)
    wait_for(lambda: "only 2 of the 3 pods" in why_waiting(api, pods[0]["metadata"]["name"]))
    assert not api.placements()
    api.create(node("n2", 1))
    wait_for(lambda: len(api.placements()) == 3)
