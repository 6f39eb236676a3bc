"""Inside the guest: pods that really run, and what the kernel says that they have."""

import json
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from e2e.record.kubelet.machines import parse
from e2e.record.kubelet.runs import GPU
from e2e.vm.cluster import PATIENCE, wait_for
from e2e.vm.machine import PAUSE
from shim.sandbox.objects import pod

QUIET_SECONDS = 3
BURST = [(2, 1), (1, 2), (2, 1), (3, 0), (1, 1), (3, 2)]
"""Each pod's CPUs and GPUs. Any of them fits the empty node."""


def aligned(name, cpus, gpus=0, script="", **fields):
    """A Guaranteed pod that pauses, or runs a shell script."""
    manifest = pod(name, cpus, "64Mi", requests={GPU: gpus or None}, guaranteed=True, **fields)
    manifest["spec"]["containers"][0] |= {"image": PAUSE, **({"command": ["sh", "-c", script]} if script else {})}
    return manifest


def phase(pod):
    return pod["status"]["phase"]


def wait_until_running(api, *names):
    def running():
        pods = [api.get("Pod", name) for name in names]
        assert not [pod["status"] for pod in pods if phase(pod) == "Failed"]
        return all(phase(pod) == "Running" for pod in pods) and pods

    return wait_for(running)


def remove(api, *names):
    """Return once the kubelet has stopped them, and let their objects go."""
    for name in names:
        api.delete("Pod", name, grace=None)
    wait_for(lambda: not any(api.find("Pod", name) for name in names))


def cpuset(pod):
    """The CPUs and the NUMA nodes that the kernel allows the process of a pod's one container."""
    container = pod["status"]["containerStatuses"][0]["containerID"].removeprefix("containerd://")
    cgroup = Path(f"/sys/fs/cgroup/kubepods/pod{pod['metadata']['uid']}/{container}")
    process = min(map(int, (cgroup / "cgroup.procs").read_text().split()))
    status = dict(line.split(":", 1) for line in Path(f"/proc/{process}/status").read_text().splitlines())
    return parse(status["Cpus_allowed_list"].strip()), parse(status["Mems_allowed_list"].strip())


def predicted(pod):
    (container,) = json.loads(pod["metadata"]["annotations"]["shim-scheduler/allocation"])["containers"].values()
    return parse(container["cpus"]), set(container["memory"][0]["numa"])


def settled(api):
    """The pods, once none has been starting for a while, and a scheduler has tried all that wait."""
    deadline, calm_since = time.monotonic() + PATIENCE, time.monotonic()
    while True:
        pods = api.list("Pod", "default")
        pending = [pod for pod in pods if phase(pod) == "Pending"]
        if starting := [pod for pod in pending if "nodeName" in pod["spec"] or "conditions" not in pod["status"]]:
            calm_since = time.monotonic()
        elif time.monotonic() > calm_since + QUIET_SECONDS:
            return pods
        assert time.monotonic() < deadline, [pod["status"] for pod in starting]
        time.sleep(1)


@dataclass
class Outcome:
    started: dict = field(default_factory=dict)
    """Each pod that ran and its cpuset, by name, in the order of their start."""
    refused: Counter = field(default_factory=Counter)
    """The kubelet's reasons."""


def burst(api, scheduler, meanwhile=lambda running: None):
    """Create all the pods at once, and then end one running pod at a time until each has run or been refused.

    `meanwhile` is called once, while the first pods run and the others wait.
    """
    for number, (cpus, gpus) in enumerate(BURST):
        api.create(aligned(f"burst-{number:02}", cpus, gpus, scheduler=scheduler))
    meanwhile([pod for pod in settled(api) if phase(pod) == "Running"])
    outcome = Outcome()
    while api.list("Pod", "default"):
        pods = wait_for(lambda: [pod for pod in settled(api) if phase(pod) != "Pending"])
        running = {pod["metadata"]["name"]: pod for pod in pods if phase(pod) == "Running"}
        failed = {pod["metadata"]["name"]: pod["status"].get("reason") for pod in pods if phase(pod) == "Failed"}
        outcome.refused.update(failed.values())
        for name, each in running.items():
            outcome.started.setdefault(name, (each, cpuset(each)))
        remove(api, *failed, *[name for name in outcome.started if name in running][:1])
    print(f"\n{scheduler}: {len(outcome.started)} of {len(BURST)} pods ran; refused: {dict(outcome.refused) or 0}")
    return outcome
