"""Gangs of task groups and of PodGroups, on a real API server."""

import itertools

from e2e.support import events, overcommitted, wait_for, why_waiting
from e2e.support.proxy import Fault
from e2e.support.scheduler import ALONE
from e2e.support.workloads import gang, member, placeholders, pod_group_definition
from shim.model.resources import POD_GROUPS
from shim.plugins.gangs.coscheduling import POD_GROUP
from shim.sandbox.objects import manifest, namespace, node, pod

RESTRICTED = {
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def names(pods):
    return {each["metadata"]["name"] for each in pods}


def finish(api, pods):
    for name in names(pods):
        api.patch("Pod", name, {"status": {"phase": "Succeeded"}}, subresource="status")


def test_of_two_gangs_on_six_slots_one_runs_whole_and_the_other_next(api, proxy, scheduler):
    first, second = gang("a", 4), gang("b", 4)
    for each in [node("n1", cpu=3), node("n2", cpu=3), *itertools.chain(*zip(first, second, strict=True))]:
        api.create(each)
    refused = proxy.inject(403, path="/a-2/binding", times=1)
    running = scheduler(*ALONE, kubeconfig=proxy.kubeconfig)
    wait_for(lambda: api.placements().keys() == names(first))
    wait_for(lambda: all(why_waiting(api, name).startswith("Unschedulable") for name in names(second)))
    assert refused.hits == 1 and not placeholders(api)
    assert not any(each["status"].get("nominatedNodeName") for each in api.list("Pod"))

    held = proxy.inject(Fault.DELAY, path="/b-[23]/binding")
    finish(api, first)
    wait_for(lambda: held.hits == 2 and {"b-0", "b-1"} <= api.placements().keys())
    running.kill()  # in mid-gang, and with rivals for the rest of the room
    api.create_many(pod(f"a-rival-{number}", 1) for number in range(4))
    scheduler(*ALONE)
    wait_for(lambda: len(api.placements()) == 10)
    assert names(second) <= api.placements().keys() and not overcommitted(api)


def test_a_drivers_executors_keep_their_room_across_a_restart_in_a_restricted_namespace(api, kubelet, scheduler):
    def spark(name, group):
        made = member(name, "spark", group, {"driver": (1, 1), "executor": (3, 1)}, namespace="jobs")
        made["spec"]["containers"][0]["securityContext"] = RESTRICTED
        return made

    api.create_many([node("n1", cpu=4), namespace("jobs", labels={"pod-security.kubernetes.io/enforce": "restricted"})])
    running = scheduler(*ALONE)
    driver = api.create(spark("driver", "driver"))
    wait_for(lambda: len(api.placements("jobs")) == 4)
    assert [each["metadata"]["ownerReferences"][0]["uid"] for each in placeholders(api)] == [
        driver["metadata"]["uid"]
    ] * 3

    running.kill()
    api.create(pod("rival", 1))
    scheduler(*ALONE)
    wait_for(lambda: "Insufficient cpu" in why_waiting(api, "rival"))
    executors = api.create_many(spark(f"executor-{number}", "executor") for number in range(3))
    wait_for(lambda: api.placements("jobs").keys() == names([driver, *executors]))
    assert not placeholders(api) and not api.placements()


def test_at_the_timeout_a_hard_gang_fails_and_a_soft_one_carries_on(api, kubelet, scheduler):
    api.create(node("n1", cpu=2))
    for style in ("Hard", "Soft"):
        parameters = f"placeholderTimeoutInSeconds=2 gangSchedulingStyle={style}"
        api.create(member(style.lower(), style, "all", {"all": (3, 1)}, parameters))
    scheduler(*ALONE)
    wait_for(lambda: api.get("Pod", "hard")["status"].get("reason") == "ResourceReservationTimeout")
    wait_for(lambda: api.placements() == {"soft": "n1"} and not placeholders(api))
    assert api.get("Pod", "hard")["status"]["phase"] == "Failed"
    wait_for(lambda: any("not placed whole" in each["note"] for each in events(api, "GangScheduling", "hard")))


def test_a_pod_group_whose_definition_comes_later_is_placed_whole_and_gets_its_status(api, kubelet, scheduler):
    def status():
        return api.get("PodGroup", "job").get("status", {})

    workers = [pod(f"worker-{number}", 1, labels={POD_GROUP: "job"}) for number in range(3)]
    api.create_many([node("n1"), *workers[:2]])
    scheduler(*ALONE)
    wait_for(lambda: why_waiting(api, "worker-0") == "WaitingForGang: PodGroup default/job does not exist")

    name = api.create(pod_group_definition())["metadata"]["name"]
    wait_for(lambda: api.lists(POD_GROUPS))
    api.create(manifest(POD_GROUPS.api_version, "PodGroup", "job", spec={"minMember": 3}))
    wait_for(lambda: status().get("phase") == "Pending" and "only 2 of the 3" in why_waiting(api, "worker-0"))
    assert not api.placements()

    api.create(workers[2])
    wait_for(lambda: status() == {"phase": "Running", "running": 3, "succeeded": 0, "failed": 0})
    finish(api, workers)
    wait_for(lambda: status() == {"phase": "Finished", "running": 0, "succeeded": 3, "failed": 0})
    api.delete("CustomResourceDefinition", name)
    wait_for(lambda: not api.find("CustomResourceDefinition", name))


def test_a_gang_of_200_is_placed_while_its_nodes_keep_changing(api, scheduler):
    members, beats = gang("large", 200), itertools.count()
    api.create_many([*(node(f"n{number}", cpu=11) for number in range(20)), *members])
    scheduler(*ALONE, wait=False)

    def churn():
        beat = next(beats)
        api.create(pod(f"brief-{beat}", "10m", scheduler="other", nodeName=f"n{beat % 20}"))
        api.patch("Node", f"n{beat % 20}", {"metadata": {"labels": {"beat": str(beat)}}})
        api.delete("Pod", f"brief-{beat}")

    wait_for(lambda: [churn() for _ in range(10)] and names(members) <= api.placements().keys(), timeout=120)
    assert not overcommitted(api) and not placeholders(api)
