"""Gangs that the real Job controller makes, retries and finishes. One scheduler serves several of them."""

import json
import subprocess

import pytest

from e2e.support import events, overcommitted, wait_for, why_waiting
from e2e.support.scheduler import ALONE, FOR_EVER
from e2e.support.workloads import member, placeholders, pod_group_definition, queue, queues
from shim.model.forerunners import JOB_SET_EXCLUSIVE
from shim.model.membership import PLACEHOLDER, TASK_GROUP_NAME, TASK_GROUPS
from shim.model.resources import POD_GROUPS
from shim.plugins.gangs.coscheduling import POD_GROUP
from shim.plugins.predicates.volumes.objects import SELECTED_NODE
from shim.sandbox.binaries import binary
from shim.sandbox.objects import manifest, node, pod
from tests.volumes.builders import DRIVER, DYNAMIC, claim, reference, storage_class, user, volume

ZONE = "topology.kubernetes.io/zone"


class Gang:
    """A PodGroup and its Jobs, on nodes of their own."""

    def __init__(self, api, name, minimum, cpus, **spec):
        self.api, self.name = api, name
        api.create_many(node(f"{name}-{n}", cpu, labels={"pool": name}) for n, cpu in enumerate(cpus))
        api.create(manifest(POD_GROUPS.api_version, "PodGroup", name, spec={"minMember": minimum, **spec}))

    def job(self, parallelism, completions=None, suffix="", annotations=None, **fields):
        spec = pod("", 1, nodeSelector={"pool": self.name}, restartPolicy="Never", **fields)["spec"]
        metadata = {"labels": {POD_GROUP: self.name, "queue": "root.q"}, "annotations": annotations or {}}
        sizes = {"parallelism": parallelism, "completions": completions or parallelism, "completionMode": "Indexed"}
        template = {"metadata": metadata, "spec": spec}
        self.api.create(manifest("batch/v1", "Job", self.name + suffix, spec=sizes | {"template": template}))
        return self

    def pods(self, phase):
        found = self.api.list("Pod", labelSelector=f"{POD_GROUP}={self.name}", fieldSelector=f"status.phase={phase}")
        return sorted(each["metadata"]["name"] for each in found)

    def has(self, count, phase="Running"):
        return wait_for(lambda: len(found := self.pods(phase)) == count and found, timeout=90)

    def end(self, phase, names):
        for name in names:
            self.api.patch("Pod", name, {"status": {"phase": phase}}, subresource="status")

    def rival(self, **fields):
        name = f"rival-{self.name}"
        self.api.create(pod(name, 1, labels={"queue": "root.q"}, nodeSelector={"pool": self.name}, **fields))
        return name


@pytest.fixture
def controllers(cluster, api, kubelet):
    cluster.start_controller_manager(["job", "persistentvolume-binder", "resourcequota"])
    api.create(pod_group_definition())
    wait_for(lambda: api.lists(POD_GROUPS))


@pytest.mark.usefixtures("controllers")
def test_jobs_finish_retry_and_restart_across_a_failover_and_a_restart(api, scheduler):
    api.create(queues(queue("q")))
    waves, retried = Gang(api, "waves", 3, [3]).job(3, completions=5), Gang(api, "retried", 2, [2]).job(2)
    restarted, led = Gang(api, "restarted", 2, [2]).job(2), Gang(api, "led", 3, [3])
    tidied, late = Gang(api, "tidied", 3, [3]).job(3, completions=4), Gang(api, "late", 2, [2]).job(2, completions=4)
    led.job(1, annotations={JOB_SET_EXCLUSIVE: "pool"})
    first = scheduler(*ALONE)
    first_wave, first_try = waves.has(3), restarted.has(2)
    for each, count in ((retried, 2), (tidied, 3), (late, 2)):
        each.has(count)
    first.kill()
    waves.end("Succeeded", first_wave)
    late.end("Succeeded", late.has(2))
    restarted.end("Failed", first_try)
    restarted.rival(nodeName="restarted-0")
    second, standby = scheduler(*FOR_EVER), scheduler(*FOR_EVER)

    waves.end("Succeeded", waves.has(2))
    wait_for(lambda: api.get("Job", "waves")["status"].get("succeeded") == 5)

    led.has(1)
    kept_out = led.rival()
    wait_for(lambda: "Insufficient cpu" in why_waiting(api, kept_out))
    led.job(2, suffix="-followers").has(3)

    # The standby must know of successes that no pod shows any more.
    api.patch("Node", "tidied-0", {"spec": {"unschedulable": True}})
    tidied.end("Succeeded", done := tidied.has(3))
    tidied.has(1, "Pending")
    wait_for(lambda: api.get("Job", "tidied")["status"].get("succeeded") == 3)
    for name in done:
        api.delete("Pod", name)
    late.has(2)
    assert not standby.leads() and second.stop() == 0
    wait_for(standby.leads)
    api.patch("Node", "tidied-0", {"spec": {"unschedulable": False}})
    tidied.has(1)

    # The Job controller takes 10 seconds to replace a pod, in which an older one could have the room.
    rivals = [retried.rival(), late.rival()]
    wait_for(lambda: all("Insufficient cpu" in why_waiting(api, each) for each in rivals))
    for each in (retried, late):
        each.end("Failed", each.has(2)[:1])
    for each in (retried, late):
        each.has(2)

    second_try = restarted.has(2, "Pending")
    wait_for(lambda: "only 1 of the 2 pods that the gang needs fit" in why_waiting(api, second_try[0]))
    assert api.placements().keys().isdisjoint([*rivals, kept_out, *second_try])
    api.delete("Pod", "rival-restarted")
    restarted.has(2)
    assert not overcommitted(api) and not standby.metric("shim_internal_errors_total")


@pytest.mark.usefixtures("controllers")
def test_gangs_that_stay_in_part_are_shown_and_give_their_room_back(api, proxy, scheduler):
    api.create(queues(queue("q", {"gang.grace": "8s"})))
    lost, partly = Gang(api, "lost", 2, [1, 1]).job(2), Gang(api, "partly", 2, [1, 1], scheduleTimeoutSeconds=2)
    first = scheduler(*ALONE)
    survivor, victim = lost.has(2)
    first.kill()
    api.patch("Node", api.placements()[victim], {"spec": {"unschedulable": True}})
    lost.end("Failed", [victim])
    running = scheduler(*ALONE, kubeconfig=proxy.kubeconfig)
    wait_for(lambda: running.metric("shim_gangs_degraded", queue="root.q") == 1)
    wait_for(lambda: api.get("PodGroup", "lost").get("status", {}).get("phase") == "Unknown")

    proxy.inject(403, path="/partly-1-[a-z0-9]+/binding")
    [bound] = partly.job(2).has(1)
    wait_for(lambda: any("scheduleTimeoutSeconds" in each["note"] for each in events(api, "GangScheduling", bound)))
    wait_for(lambda: bound not in partly.pods("Running"))

    wait_for(lambda: any("gang.grace" in each["note"] for each in events(api, "GangScheduling", survivor)))
    wait_for(lambda: not lost.pods("Running"))


@pytest.mark.usefixtures("controllers")
def test_members_that_share_a_claim_agree_on_a_zone(api, scheduler):
    zones = {"a1": "a", "b1": "b", "b2": "b", "c1": "c"}
    api.create_many(node(name, 1, labels={"pool": "shared", ZONE: zone}) for name, zone in zones.items())
    terms = [{"matchLabelExpressions": [{"key": ZONE, "values": ["a", "b", "c"]}]}]
    api.create(storage_class(DYNAMIC, DRIVER, allowedTopologies=terms))
    uid = api.create(claim("data", DYNAMIC, mode="ReadWriteMany"))["metadata"]["uid"]
    shared = Gang(api, "shared", 2, []).job(2, volumes=user("", "data")["spec"]["volumes"])
    first = scheduler(*ALONE)
    host = wait_for(
        lambda: api.get("PersistentVolumeClaim", "data")["metadata"].get("annotations", {}).get(SELECTED_NODE)
    )
    first.kill()
    scheduler(*ALONE)
    made = volume(
        "v", zones[host], key=ZONE, storage_class=DYNAMIC, mode="ReadWriteMany", claimRef=reference("data", uid=uid)
    )
    api.create({key: value for key, value in made.items() if key != "status"})
    shared.has(2)
    assert sorted(api.placements().values()) == ["b1", "b2"]


@pytest.mark.usefixtures("controllers")
def test_executors_are_admitted_by_a_resource_quota_that_fits_their_job_exactly(api, scheduler):
    def spark(name, group):
        made = member(name, "spark", group, {"driver": (1, 1), "executor": (2, 1)})
        made["spec"]["containers"][0]["resources"]["limits"] = {"cpu": "1"}
        return made

    def used():
        return api.get("ResourceQuota", "exact").get("status", {}).get("used", {}).get("requests.cpu")

    hard = {"requests.cpu": "3", "limits.cpu": "3"}
    api.create_many([node("n1", 3), manifest("v1", "ResourceQuota", "exact", spec={"hard": hard})])
    wait_for(used)
    scheduler(*ALONE)
    api.create(spark("driver", "driver"))
    wait_for(lambda: "driver" in api.placements() and not placeholders(api) and used() == "1")
    api.create(pod("rival", 1, limits={"cpu": 1}))
    wait_for(lambda: "Insufficient cpu" in why_waiting(api, "rival"))
    api.delete("Pod", "rival")
    wait_for(lambda: used() == "1")
    api.create_many(spark(f"executor-{number}", "executor") for number in range(2))
    wait_for(lambda: len(api.placements()) == 3)


def test_a_full_queue_keeps_a_stateful_sets_room_and_names_a_deadlock_of_drivers(cluster, api, kubelet, scheduler):
    def spark(name, app, role):
        return pod(name, 1, labels={"queue": "root.spark", "spark-app-selector": app, "spark-role": role})

    cluster.start_controller_manager(["statefulset"])
    labels = {"app": "db", "queue": "root.db"}
    template = {"metadata": {"labels": labels}, "spec": pod("", 1)["spec"]}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    api.create_many([node("n1", 8), queues(queue("db", max=1), queue("spark", max=2))])
    api.create_many([manifest("apps/v1", "StatefulSet", "db", spec=spec), *(spark(app, app, "driver") for app in "ab")])
    scheduler(*ALONE)
    wait_for(lambda: api.placements().keys() == {"a", "b", "db-0"})
    api.create_many([pod("job", 1, labels={"queue": "root.db"}), spark("executor", "a", "executor")])
    wait_for(lambda: why_waiting(api, "job") and "deadlock" in why_waiting(api, "executor"))
    api.delete("Pod", "db-0")
    assert wait_for(lambda: api.placements().keys() & {"db-0", "job"}) == {"db-0"}


@pytest.mark.usefixtures("controllers")
def test_an_empty_task_group_is_skipped_and_keys_are_read_in_any_case(api, scheduler):
    groups = [
        {"name": "head", "minMember": 1, "minResource": {"cpu": "1"}},
        {"name": "idle", "minMember": 0, "minResource": {"cpu": "1"}},
        {"name": "worker", "minmember": 1, "minresource": {"cpu": "1"}, "nodeselector": {"pool": "small"}},
    ]
    notes = {TASK_GROUPS: json.dumps(groups), TASK_GROUP_NAME: "head"}
    metadata = {"labels": {"applicationId": "ray"}, "annotations": notes}
    template = {"metadata": metadata, "spec": pod("", 1, restartPolicy="Never")["spec"]}
    api.create_many([node("large", 16), node("small", 1, labels={"pool": "small"})])
    api.create(manifest("batch/v1", "Job", "ray", spec={"template": template}))
    scheduler(*ALONE)
    wait_for(lambda: len(api.placements()) == 2)
    assert {name.startswith("ray-"): host for name, host in api.placements().items()} == {True: "large", False: "small"}


def test_placeholders_do_not_stop_a_drain(cluster, api, kubelet, scheduler):
    api.create_many([node("n1", 2), member("driver", "spark", "driver", {"driver": (1, 1), "executor": (1, 1)})])
    scheduler(*ALONE)
    wait_for(lambda: len(api.placements()) == 2)
    kubectl = [binary("kubectl"), f"--kubeconfig={cluster.kubeconfig}", f"--cache-dir={cluster.folder}/cache"]
    subprocess.run([*kubectl, "drain", "n1", f"--pod-selector={PLACEHOLDER}"], check=True, timeout=60)
    assert api.placements() == {"driver": "n1"}
