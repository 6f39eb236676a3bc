"""What `kubectl describe` says of a waiting pod, while the cluster changes around it."""

import re
import subprocess
from pathlib import Path

from e2e.support import events, wait_for, why_waiting
from e2e.support.scheduler import ALONE
from e2e.support.workloads import pod_group_definition, queue, queues
from shim.sandbox.binaries import binary
from shim.sandbox.objects import node, pod
from tests.planner.builders import members, pod_group, queued

MANUAL = Path(__file__).parents[1] / "docs/operations.md"


def kubectl(cluster, *arguments):
    command = [binary("kubectl"), f"--kubeconfig={cluster.kubeconfig}", f"--cache-dir={cluster.folder}/cache"]
    return subprocess.run([*command, *arguments], capture_output=True, text=True, check=True).stdout


def test_the_figures_in_a_condition_and_in_its_event_follow_the_cluster(cluster, api, kubelet, scheduler):
    def show(messages):
        for name, message in messages.items():
            wait_for(lambda: why_waiting(api, name).partition(": ")[2] == message, what=message)  # noqa: B023
            wait_for(lambda: message in [each["note"] for each in events(api, "FailedScheduling", name)])  # noqa: B023

    api.create(pod_group_definition())
    first, *others = members("g", 7, "open")
    api.create_many([queues(queue("open"), queue("capped", max=4)), *(node(f"n{number}") for number in range(4))])
    api.create_many([pod_group("g", 8), first, queued("big", "open", 9), queued("one", "capped")])
    scheduler(*ALONE)
    wait_for(lambda: api.get("Pod", "one")["spec"].get("nodeName"))
    api.create(queued("over", "capped", 4))
    show(
        {
            "g-0": "only 1 of the 8 pods that the gang needs exist",
            "big": "0/4 nodes are available: 4 Insufficient cpu.",
            "over": "queue root.capped uses 1 of at most 4 cpu, which leaves no room for 4 more",
        }
    )

    api.create_many([*others, queued("two", "capped", 2), *(node(f"n{number}") for number in range(4, 30))])
    messages = {
        "g-0": "only 7 of the 8 pods that the gang needs exist",
        "big": "0/30 nodes are available: 30 Insufficient cpu.",
        "over": "queue root.capped uses 3 of at most 4 cpu, which leaves no room for 4 more",
    }
    show(messages)
    assert kubectl(cluster, "describe", "pod", "g-0").rstrip().endswith(messages["g-0"])


def test_a_missed_queue_is_warned_of_and_users_text_stays_text(cluster, api, kubelet, scheduler):
    api.create_many([queues(queue("default"), queue("vision")), node("n1")])
    api.create_many([queued("runs", "vison"), queued("waits", "vison", 9)])
    api.create(pod("odd", labels={"queue": "root.vision"}, annotations={"yunikorn.apache.org/queue": "\x1b[2J\u202e"}))
    process = scheduler(*ALONE)
    note = "it names the queue root.vison, but was put in root.default; did you mean root.vision?"
    for name in ("runs", "waits"):
        assert wait_for(lambda: events(api, "UnexpectedQueue", name))[0]["note"] == note  # noqa: B023
    assert "\\x1b[2J\\u202e" in wait_for(lambda: events(api, "ConflictingMetadata", "odd"))[0]["note"]
    wait_for(lambda: process.metric("shim_queue_waiting_pods", queue="root.default", reason="Unschedulable") == 1)
    assert process.metric("shim_queue_wait_seconds_count", queue="root.default") == 1


def test_the_manuals_way_out_after_an_uninstall_deletes_only_our_waiting_pods(cluster, api):
    api.create_many([pod("waits"), pod("runs", nodeName="n1"), pod("theirs", scheduler="default-scheduler")])
    (line,) = re.findall(r"^kubectl (delete pods .*schedulerName.*)", MANUAL.read_text(), re.MULTILINE)
    kubectl(cluster, *line.split())
    assert {each["metadata"]["name"] for each in api.list("Pod")} == {"runs", "theirs"}
