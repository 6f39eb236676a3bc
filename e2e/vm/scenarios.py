"""The tests that run inside the guest, in this order, on one cluster. The file's name keeps them out of `make test`."""

import contextlib
import json
from pathlib import Path

import pytest

from e2e.record.kubelet.guest import hardware, held
from e2e.record.kubelet.machines import parse
from e2e.record.kubelet.runs import GPU
from e2e.support.workloads import placeholders
from e2e.vm.cluster import GPUS, ROOT, Cluster, wait_for
from e2e.vm.machine import REPOSITORY, TAG
from e2e.vm.pods import BURST, aligned, burst, cpuset, predicted, remove, wait_until_running
from shim.model.membership import APP_ID, TASK_GROUP_NAME, TASK_GROUPS
from shim.model.node import TOPOLOGY_ANNOTATION
from shim.model.report import parse_report
from shim.sandbox.objects import priority_class
from tests.chart.rendering import CHART, helm

OURS, NAMESPACE = "shim-scheduler", "shim-system"


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster:
        install(cluster)
        yield cluster


@pytest.fixture(autouse=True)
def _no_pods_left(cluster):
    yield
    remove(cluster.api, *(pod["metadata"]["name"] for pod in cluster.api.list("Pod", "default")))


def install(cluster):
    place, values = (
        [f"--namespace={NAMESPACE}", "--create-namespace"],
        {"image": {"repository": REPOSITORY, "tag": TAG}},
    )
    helm("install", OURS, CHART, *place, values=values, kubeconfig=cluster.kubeconfig)

    def ready():
        containers = our_containers(cluster)
        assert not [each["lastState"] for each in containers if each["restartCount"]]
        return [each["ready"] for each in containers] == [True] * 3

    wait_for(ready)


def our_containers(cluster):
    return [each for pod in cluster.api.list("Pod", NAMESPACE) for each in pod["status"].get("containerStatuses", ())]


def agent(cluster):
    (status,) = (each for each in our_containers(cluster) if each["name"] == "agent")
    return status


def report(cluster):
    return json.loads(cluster.node()["metadata"]["annotations"][TOPOLOGY_ANNOTATION])


def reported_cpus(cluster):
    return {cpu for group in report(cluster).get("cpus", ()) for core in group["cores"] for cpu in parse(core)}


def assert_the_report_is_right(cluster):
    """Against the kubelet's settings, and against sysfs and the state files as the recorder reads them."""

    def expected():
        facts = hardware() | {
            "version": 1,
            "bootId": cluster.node()["status"]["nodeInfo"]["bootID"],
            "topologyPolicy": "single-numa-node",
            "cpuPolicy": "static",
            "memoryPolicy": "Static",
            "podLevelManagers": False,
            "reservedCpus": "0",
            "devices": {GPU: GPUS},
            "allocations": [{"pod": uid, **each} for uid, pod in sorted(held().items()) for each in pod.values()],
        }
        return json.loads(parse_report(json.dumps(facts)).to_annotation())  # which leaves defaults out

    with contextlib.suppress(AssertionError):
        wait_for(lambda: report(cluster) == expected(), 15)
    assert report(cluster) == expected()


def assert_all_ran_as_predicted(outcome):
    assert (len(outcome.started), outcome.refused) == (len(BURST), {})
    predictions = {name: predicted(pod) for name, (pod, _) in outcome.started.items()}
    assert {name: given for name, (_, given) in outcome.started.items()} == predictions


def test_the_agent_reports_the_node(cluster):
    info = cluster.node()["status"]["nodeInfo"]
    print(f"\nkubelet {info['kubeletVersion']}, {info['containerRuntimeVersion']}, Linux {info['kernelVersion']}")
    assert_the_report_is_right(cluster)
    log = Path("/var/log/pods").glob(f"{NAMESPACE}_*/agent/0.log")
    assert "the kubelet's settings are from its /configz" in next(log).read_text()
    cores = [(group.get("numa", 0), group["cores"]) for group in report(cluster)["cpus"]]
    assert cores == [(0, ["0,1", "2,3"]), (1, ["4,5", "6,7"])]


def test_the_agent_sees_no_key_and_no_volume(cluster):
    container = agent(cluster)["containerID"].removeprefix("containerd://")
    (processes,) = Path("/sys/fs/cgroup/kubepods").glob(f"*/*/{container}/cgroup.procs")
    seen = Path(f"/proc/{processes.read_text().split()[0]}/root{ROOT}")
    assert (seen / "cpu_manager_state").exists()
    for folder in ("pki", "pods"):
        assert list((ROOT / folder).iterdir())
        assert list((seen / folder).iterdir()) == []
    assert (ROOT / "bootstrap-kubeconfig").is_file()
    assert (seen / "bootstrap-kubeconfig").is_char_device()


def test_a_burst_of_aligned_pods_starts_on_the_predicted_cpus(cluster):
    assert_all_ran_as_predicted(burst(cluster.api, OURS, lambda _: assert_the_report_is_right(cluster)))


def test_the_kubelet_refuses_pods_of_the_same_burst_under_kube_scheduler(cluster):
    assert burst(cluster.api, "default-scheduler").refused["TopologyAffinityError"] > 0


def test_a_gang_starts_in_the_room_of_its_placeholders(cluster):
    api = cluster.api
    groups = [{"name": "all", "minMember": 3, "minResource": {"cpu": "1", "memory": "64Mi", GPU: "1"}}]
    membership = {"labels": {APP_ID: "gang"}, "annotations": {TASK_GROUP_NAME: "all", TASK_GROUPS: json.dumps(groups)}}
    api.create(aligned("member-0", 1, 1, **membership))
    wait_for(lambda: len(placeholders(api)) == 2)
    first = wait_until_running(api, "member-0", *(pod["metadata"]["name"] for pod in placeholders(api)))
    assert [cpuset(pod) for pod in first] == [predicted(pod) for pod in first]
    # Take the last GPU, so that the members have no room but the placeholders'.
    api.create(aligned("outsider", 1, 1))
    wait_until_running(api, "outsider")
    for name in ("member-1", "member-2"):
        api.create(aligned(name, 1, 1, **membership))
    members = wait_until_running(api, "member-0", "member-1", "member-2")
    assert [cpuset(pod) for pod in members] == [predicted(pod) for pod in members]
    assert placeholders(api) == []


def test_a_victim_stops_before_its_preemptor_starts(cluster, tmp_path):
    """Both write to one file. The victim is slow to stop, and only NUMA node 1 has four CPUs to give."""
    api, journal = cluster.api, tmp_path / "journal"
    journal.touch()
    journal.chmod(0o666)

    def writer(name, cpus, script, **fields):
        manifest = aligned(name, cpus, script=f"{script}; while sleep 1; do :; done", **fields)
        manifest["spec"]["volumes"] = [{"name": "journal", "hostPath": {"path": str(journal)}}]
        manifest["spec"]["containers"][0]["volumeMounts"] = [{"name": "journal", "mountPath": "/journal"}]
        return api.create(manifest)

    api.create(priority_class("urgent", 1000))
    writer("victim", 4, "trap 'echo told >> /journal; sleep 15; echo stopped >> /journal; exit' TERM")
    (victim,) = wait_until_running(api, "victim")
    room = cpuset(victim)
    writer("preemptor", 4, "echo started >> /journal", priorityClassName="urgent")
    (preemptor,) = wait_until_running(api, "preemptor")
    wait_for(lambda: "started" in journal.read_text())
    assert journal.read_text().split() == ["told", "stopped", "started"]
    assert cpuset(preemptor) == predicted(preemptor) == room


def test_the_predictions_hold_when_the_kubelet_restarts_during_a_burst(cluster):
    def restart(running):
        cluster.stop_kubelet()
        wait_for(lambda: "problem" in report(cluster))
        cluster.start_kubelet(signed=True)
        wait_for(lambda: "problem" not in report(cluster))
        now = wait_until_running(cluster.api, *(pod["metadata"]["name"] for pod in running))
        assert [pod["status"]["containerStatuses"][0]["restartCount"] for pod in now] == [0] * len(running)
        assert_the_report_is_right(cluster)

    assert_all_ran_as_predicted(burst(cluster.api, OURS, restart))


def test_the_predictions_hold_after_a_cpu_goes_offline(cluster):
    """A kubelet learns of it only by a restart without its CPU state, as Kubernetes' documentation says."""
    Path("/sys/devices/system/cpu/cpu1/online").write_text("0")
    wait_for(lambda: "CPU 1" in report(cluster).get("problem", ""))
    cluster.stop_kubelet()
    (ROOT / "cpu_manager_state").unlink()
    cluster.start_kubelet()
    wait_for(lambda: reported_cpus(cluster) == set(range(8)) - {1})
    assert_the_report_is_right(cluster)
    assert_all_ran_as_predicted(burst(cluster.api, OURS))


def test_no_container_of_the_chart_has_restarted(cluster):
    assert [each["restartCount"] for each in our_containers(cluster)] == [0] * 3
