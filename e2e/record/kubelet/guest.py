"""Runs inside the QEMU guest only: one kubelet per run, results to the second serial port."""

import base64
import copy
import gzip
import io
import json
import os
import shutil
import subprocess
import tarfile
import time
import traceback
from pathlib import Path

from e2e.record.kubelet.fakes import PLUGINS, Api, Plugin, Runtime, call
from e2e.record.kubelet.machines import cpulist, parse
from e2e.record.kubelet.qemu import require_guest
from e2e.record.kubelet.runs import RUNS
from e2e.record.kubelet.workload import Workload
from shim.model.quantity import MEMORY, spell

ROOT = Path("/var/lib/kubelet")
CHECKPOINT = Path(PLUGINS) / "kubelet_internal_checkpoint"
LOG = Path("/run/kubelet.log")
SYS = Path("/sys/devices/system")
MOUNTS = {"cpu": SYS / "cpu", "node": SYS / "node", "hugepages": "/sys/kernel/mm/hugepages",
          "cpuinfo": "/proc/cpuinfo", "meminfo": "/proc/meminfo"}  # fmt: skip
AGENT_FILES = """cpu/online cpu/offline cpu/present cpu/possible cpu/cpu[0-9]*/online cpu/cpu[0-9]*/node[0-9]*
cpu/cpu[0-9]*/topology/*_id cpu/cpu[0-9]*/topology/*_list cpu/cpu[0-9]*/cache/index*/id
cpu/cpu[0-9]*/cache/index*/level cpu/cpu[0-9]*/cache/index*/type cpu/cpu[0-9]*/cache/index*/shared_cpu_list
node/online node/has_* node/node[0-9]*/cpu[0-9]* node/node[0-9]*/cpulist node/node[0-9]*/distance
node/node[0-9]*/meminfo node/node[0-9]*/hugepages/*/nr_hugepages"""


def send(name: str, data: bytes) -> None:
    with Path("/dev/ttyS1").open("wb") as port:
        port.write(name.encode() + b" " + base64.b64encode(gzip.compress(data, 3)) + b"\n")


def quantity(size: int) -> str:
    return spell(MEMORY, size)


def load(path: Path) -> dict:
    return json.loads(path.read_text()) if path.exists() else {}


def held() -> dict[str, dict[str, dict]]:
    """What the three state files hold, by pod UID and container."""
    pods: dict[str, dict[str, dict]] = {}

    def entry(uid: str, container: str) -> dict:
        return pods.setdefault(uid, {}).setdefault(container, {"container": container})

    for uid, containers in load(ROOT / "cpu_manager_state").get("entries", {}).items():
        for name, cpus in containers.items():
            entry(uid, name)["cpus"] = cpus
    for item in load(CHECKPOINT).get("Data", {}).get("PodDeviceEntries") or []:
        ids = sorted({device for devices in item["DeviceIDs"].values() for device in devices})
        entry(item["PodUID"], item["ContainerName"]).setdefault("devices", {})[item["ResourceName"]] = ids
    for uid, containers in load(ROOT / "memory_manager_state").get("entries", {}).items():
        for name, blocks in containers.items():
            entry(uid, name)["memory"] = [
                {"resource": block["type"], "numa": block["numaAffinity"], "size": quantity(block["size"])}
                for block in sorted(blocks, key=lambda block: block["type"])
            ]
    return pods


def hardware() -> dict:
    """The "cpus" and "numa" parts of a topology, read without the agent's code, which they are to check."""
    online = parse((SYS / "cpu/online").read_text())
    groups: dict[tuple[int, int, int], list[str]] = {}
    nodes = []
    for numa in sorted(parse((SYS / "node/online").read_text())):
        node = SYS / f"node/node{numa}"
        for cpu in sorted(parse((node / "cpulist").read_text()) & online):
            base = SYS / f"cpu/cpu{cpu}"
            siblings = sorted(parse((base / "topology/thread_siblings_list").read_text()))
            if cpu == siblings[0]:
                socket, l3 = (int((base / f).read_text()) for f in ("topology/physical_package_id", "cache/index3/id"))
                groups.setdefault((numa, socket, l3), []).append(",".join(map(str, siblings)))
        memory = {"memory": int((node / "meminfo").read_text().split()[3]) << 10}
        for pages in node.glob("hugepages/hugepages-*kB"):
            page = int(pages.name[10:-2]) << 10
            if size := page * int((pages / "nr_hugepages").read_text()):
                memory[f"hugepages-{quantity(page)}"] = size
                memory["memory"] -= size
        if table := (load(ROOT / "memory_manager_state").get("machineState") or {}).get(str(numa)):
            memory = {name: row["allocatable"] for name, row in table["memoryMap"].items() if row["total"]}
        nodes.append({"id": numa, "distances": [int(d) for d in (node / "distance").read_text().split()],
                      "memory": {name: quantity(size) for name, size in memory.items()}})  # fmt: skip
    cpus = [{"numa": n, "socket": s, "l3": l3, "cores": cores} for (n, s, l3), cores in groups.items()]
    return {"cpus": cpus, "numa": nodes}


def kubelet_config(run: dict) -> dict:
    config = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
        "cpuManagerPolicy": run["cpuPolicy"], "cpuManagerPolicyOptions": run["cpuOptions"],
        "topologyManagerPolicy": run["topologyPolicy"], "topologyManagerScope": run["topologyScope"],
        "topologyManagerPolicyOptions": run["topologyOptions"], "memoryManagerPolicy": run["memoryPolicy"],
        "reservedSystemCPUs": run["reservedCpus"], "systemReserved": {"memory": f"{run['reservedMib']}Mi"},
        "evictionHard": {"nodefs.available": "0%"}, "cpuManagerReconcilePeriod": "60s",
        "cgroupsPerQOS": False, "enforceNodeAllocatable": [], "failSwapOn": False, "enableServer": False,
        "localStorageCapacityIsolation": False, "makeIPTablesUtilChains": False, "healthzPort": 0, "resolvConf": "",
        "containerRuntimeEndpoint": "unix:///run/cri.sock", "contentType": "application/json",
        "eventRecordQPS": 1, "eventBurst": 1, "nodeStatusUpdateFrequency": "5s", "syncFrequency": "30m",
        "authentication": {"webhook": {"enabled": False}}, "authorization": {"mode": "AlwaysAllow"},
    }  # fmt: skip
    if run["memoryPolicy"] == "Static":
        config["reservedMemory"] = [{"numaNode": 0, "limits": config["systemReserved"]}]
    if {"align-by-socket", "distribute-cpus-across-cores"} & set(run["cpuOptions"]):
        config["featureGates"] = {"CPUManagerPolicyAlphaOptions": True}
    return config


class Node:
    """A kubelet, with the stand-ins that it talks to."""

    def __init__(self, run: dict) -> None:
        self.run, self.api, self.runtime = run, Api(), Runtime("/run/cri.sock")
        self.plugins: list[Plugin] = []
        self.live: dict[str, dict] = {}  # UID -> allocations by container
        self.notes: list[str] = []
        (ROOT / "config.yaml").write_text(json.dumps(kubelet_config(run), indent=1))
        Path("/run/kubeconfig").write_text(json.dumps({
            "apiVersion": "v1", "kind": "Config", "current-context": "c",
            "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{self.api.server_port}"}}],
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        }))  # fmt: skip

    def wait(self, what: str, condition, seconds: float = 180):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            if time.monotonic() > deadline or self.kubelet.poll() is not None:
                raise TimeoutError(what)
            time.sleep(0.04)
        return result

    def allocatable(self) -> dict:
        return self.api.objects["nodes"].get("node", {}).get("status", {}).get("allocatable", {})

    def start(self) -> None:
        with LOG.open("ab") as log:
            self.kubelet = subprocess.Popen(
                ["/bin/kubelet", f"--config={ROOT}/config.yaml", "--kubeconfig=/run/kubeconfig",
                 "--hostname-override=node", "--node-ip=127.0.0.2", "--housekeeping-interval=60s"],
                stdout=log, stderr=log, env={"PATH": "/bin", "GOGC": "400"},
            )  # fmt: skip
        self.wait("plugin socket", lambda: Path(PLUGINS, "kubelet.sock").exists() and self.api.watchers["pods"])
        self.plugins = [Plugin(name, devices) for name, devices in self.run["devices"].items()]
        want = {name: str(sum(d["healthy"] for d in devices)) for name, devices in self.run["devices"].items()}
        self.wait("allocatable", lambda: "cpu" in self.allocatable() and want.items() <= self.allocatable().items())
        self.probe()

    def stop(self) -> None:
        self.kubelet.kill()
        self.kubelet.wait()
        for plugin in self.plugins:
            plugin.again.put(False)
            plugin.server.stop(0).wait()
        self.api.watchers["pods"].clear()
        Path(f"{PLUGINS}/kubelet.sock").unlink(missing_ok=True)

    def submit(self, pod: dict, **spec) -> dict | None:
        """Bind a pod; return its status if it is rejected, None once all its containers have started."""
        pod = copy.deepcopy(pod)
        pod["metadata"]["creationTimestamp"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        pod["spec"].update(nodeName="node", restartPolicy="Always", dnsPolicy="Default", enableServiceLinks=False,
                           terminationGracePeriodSeconds=1, **spec)  # fmt: skip
        for container in pod["spec"].get("initContainers", []) + pod["spec"]["containers"]:
            container["imagePullPolicy"] = "IfNotPresent"
        pod["status"] = {"phase": "Pending"}
        self.api.change("pods", "ADDED", pod)
        wanted = [(pod["metadata"]["uid"], container["name"]) for container in pod["spec"]["containers"]]
        started = self.runtime.started
        self.wait("verdict", lambda: pod["status"]["phase"] == "Failed" or all(key in started for key in wanted), 300)
        with self.api.lock:
            if pod["status"]["phase"] != "Failed":
                return None
            self.api.change("pods", "DELETED", pod)
            return pod["status"]

    def probe(self) -> None:
        """An empty pod for another node: it makes the managers drop stale entries, and takes nothing."""
        name = f"probe-{self.api.version}"
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "default", "uid": name},
               "spec": {"containers": [{"name": "main", "image": "app"}]}}  # fmt: skip
        assert self.submit(pod, nodeSelector={"no": "such"})["reason"] == "NodeAffinity"

    def pod_resources(self, method: str) -> bytes:
        return call(f"{ROOT}/pod-resources/kubelet.sock", f"/v1.PodResourcesLister/{method}", {})

    def settle(self) -> None:
        """Return once the state files hold exactly what was recorded for the live pods."""
        for _ in range(10):
            if held() == self.live:
                break
            self.probe()
            if self.plugins:  # List frees devices in memory; a repeated device list rewrites the checkpoint
                self.pod_resources("List")
                before = CHECKPOINT.stat().st_mtime_ns
                self.plugins[0].again.put(True)
                self.wait("checkpoint", lambda before=before: CHECKPOINT.stat().st_mtime_ns != before)
        else:
            raise AssertionError(f"state {held()} is not {self.live}")

    def check_pools(self) -> None:
        """What is free must be exactly what the live pods do not hold."""
        if self.run["cpuPolicy"] == "static":
            taken = {cpu for pod in self.live.values() for c in pod.values() for cpu in parse(c.get("cpus", ""))}
            if "strict-cpu-reservation" in self.run["cpuOptions"]:
                taken |= parse(self.run["reservedCpus"])
            shared = parse(load(ROOT / "cpu_manager_state")["defaultCpuSet"])
            assert shared == parse((SYS / "cpu/online").read_text()) - taken, cpulist(shared)
        if self.run["memoryPolicy"] == "Static":
            state = load(ROOT / "memory_manager_state")
            blocks = [b for pod in state.get("entries", {}).values() for c in pod.values() for b in c]
            rows = [row for node in state["machineState"].values() for row in node["memoryMap"].values()]
            assert sum(row["reserved"] for row in rows) == sum(block["size"] for block in blocks), state
            self.notes.append("  memory " + json.dumps({
                numa: [node["cells"], node["numberOfAssignments"], {k: v["free"] for k, v in node["memoryMap"].items()}]
                for numa, node in state["machineState"].items()
            }))  # fmt: skip

    def step(self, step: dict) -> dict:
        if "add" in step:
            self.check_pools()
        if "delete" in step:
            pod = self.api.objects["pods"][step["delete"]]
            uid = pod["metadata"]["uid"]
            # Removal in the middle of a sync crashes a kubelet without QoS cgroups: let it stop the pod first.
            pod["metadata"].update(deletionTimestamp=pod["metadata"]["creationTimestamp"], deletionGracePeriodSeconds=1)
            self.api.change("pods", "MODIFIED", pod)
            self.wait("stop", lambda: self.runtime.stopped(uid))
            self.api.change("pods", "DELETED", pod)
            self.live.pop(uid, None)
            self.notes.append(f"delete {step['delete']}")
        elif status := self.submit(step["add"]):
            step = {**step, "admitted": False, "reason": status["reason"]}
            self.notes.append(f"{step['add']['metadata']['name']} {status['reason']} {status['message']}")
        else:
            uid, spec = step["add"]["metadata"]["uid"], step["add"]["spec"]
            state = held().get(uid, {})
            if state:
                self.live[uid] = state
            for name, entry in state.items():
                assert "cpus" not in entry or self.runtime.started[uid, name] == entry["cpus"], entry
            names = [container["name"] for container in spec.get("initContainers", []) + spec["containers"]]
            step = {**step, "admitted": True, "allocations": [state[name] for name in names if name in state]}
            self.notes.append(f"{step['add']['metadata']['name']} admitted")
        self.settle()
        return step

    def restart(self) -> None:
        """Note what a restart does to the pods that are running; this is not part of a recording."""
        self.stop()
        self.start()
        self.probe()
        time.sleep(3)
        for name, pod in self.api.objects["pods"].items():
            self.notes.append(f"restart {name} {pod['status']['phase']} {pod['status'].get('message', '')}")
        for uid, state in held().items():
            if state != self.live.get(uid):
                self.notes.append(f"restart changed {self.live.get(uid)} to {state}")

    def snapshot(self) -> bytes:
        """The files and pod-resources answers that a node agent reads."""
        paths = [path for pattern in AGENT_FILES.split() for path in sorted(SYS.glob(pattern))]
        paths += [ROOT / "config.yaml", ROOT / "cpu_manager_state", ROOT / "memory_manager_state", CHECKPOINT]
        files = {str(path)[1:]: str(path.readlink()) if path.is_symlink() else path.read_bytes() for path in paths}
        files |= {f"pod-resources/{m}.pb": self.pod_resources(m) for m in ("List", "GetAllocatableResources")}
        out = io.BytesIO()
        with tarfile.open(fileobj=out, mode="w", format=tarfile.GNU_FORMAT) as tar:
            for name, data in files.items():
                info = tarfile.TarInfo(name)
                if isinstance(data, str):
                    info.type, info.linkname, data = tarfile.SYMTYPE, data, b""
                info.size = len(data)
                tar.addfile(info, io.BytesIO(data))
        return out.getvalue()


def record(name: str, run: dict) -> None:
    invented = Path("/machines") / run["machine"]
    mounts = MOUNTS if invented.exists() else {}
    for source, target in mounts.items():
        subprocess.run(["mount", "--bind", invented / source, target], check=True)
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", ROOT], check=True)
    for cpu in run["offline"]:
        (SYS / f"cpu/cpu{cpu}/online").write_text("0")
    node, began = Node(run), time.monotonic()
    try:
        node.start()
        print(name, f"ready after {time.monotonic() - began:.0f}s", flush=True)
        keys = [
            "topologyPolicy",
            "topologyScope",
            "topologyOptions",
            "cpuPolicy",
            "cpuOptions",
            "memoryPolicy",
            "reservedCpus",
        ]
        topology = {"version": 1, **{key: run[key] for key in keys}, **hardware(), "devices": run["devices"]}
        version = node.api.objects["nodes"]["node"]["status"]["nodeInfo"]["kubeletVersion"]
        result = {"source": f"kubelet {version}", "allocatable": dict(node.allocatable()), "topology": topology}
        steps: list[dict] = []
        for step in Workload(name, run, result, steps):
            steps.append(node.step(step))
        send(f"{name}.json", json.dumps({**result, "steps": steps}).encode())
        if run["snapshot"]:
            send(f"{name}.tar", node.snapshot())
        print(name, f"{len(steps)} steps after {time.monotonic() - began:.0f}s", flush=True)
        if run["restart"]:
            node.restart()
    except Exception:
        traceback.print_exc()
    node.stop()
    node.runtime.server.stop(0).wait()
    node.api.shutdown()
    send(f"{name}.notes", "\n".join(node.notes).encode())
    log = LOG.read_bytes()
    send(f"{name}.log", log if len(log) < 90_000 else log[:45_000] + b"\n...\n" + log[-45_000:])
    LOG.unlink()
    shutil.rmtree("/var/log/pods", ignore_errors=True)
    for target in [ROOT, *mounts.values()]:
        subprocess.run(["umount", "-l", target], check=True)


if __name__ == "__main__":
    require_guest()
    for run_name in Path("/runs").read_text().split():
        record(run_name, RUNS[run_name])
    os._exit(0)
