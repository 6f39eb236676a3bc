"""A node's files in a folder, and a stand-in for its kubelet's pod-resources socket."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc

from shim.agent.collector import Collector
from shim.agent.settings import Settings
from shim.agent.sources import Sources
from shim.model.cpulist import format_cpulist, ids_of, parse_cpulist

CONFIG = "var/lib/kubelet/config.yaml"
CPU_STATE = "var/lib/kubelet/cpu_manager_state"
MEMORY_STATE = "var/lib/kubelet/memory_manager_state"
DEVICE_STATE = "var/lib/kubelet/device-plugins/kubelet_internal_checkpoint"
SOCKET = "var/lib/kubelet/pod-resources/kubelet.sock"
RECORDED = "pod-resources/GetAllocatableResources.pb"
BOOT_ID = "proc/sys/kernel/random/boot_id"
SYSTEM = "sys/devices/system"
GPU = "example.com/gpu"


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number, content):
    return _varint(number << 3 | 2) + _varint(len(content)) + content


class Node:
    """Two threads a core (CPUs 2n and 2n+1), a socket for each NUMA node, the static policy, CPUs 0-1 reserved."""

    def __init__(self, root, numa_nodes=2, cpus=8):
        self.root = root
        self.online = (1 << cpus) - 1
        self.allocatable = list(range(2, cpus))
        self.gpus = {"gpu-0": [0], "gpu-1": [1]}
        each = cpus // numa_nodes
        self.write(f"{SYSTEM}/cpu/online", f"0-{cpus - 1}\n")
        for cpu in range(cpus):
            self.write(f"{SYSTEM}/cpu/cpu{cpu}/topology/physical_package_id", f"{cpu // each}\n")
            self.write(f"{SYSTEM}/cpu/cpu{cpu}/topology/core_id", f"{cpu % each // 2}\n")
        for node in range(numa_nodes):
            folder = f"{SYSTEM}/node/node{node}"
            self.write(f"{folder}/cpulist", f"{node * each}-{(node + 1) * each - 1}\n")
            self.write(f"{folder}/distance", " ".join("10" if n == node else "21" for n in range(numa_nodes)))
            self.write(f"{folder}/meminfo", f"Node {node} MemTotal:  8388608 kB\n")
        self.write(BOOT_ID, "boot-1\n")
        self.configure()
        self.assign_cpus({})
        self.assign_gpus({})
        self.write(MEMORY_STATE, {"policyName": "None", "machineState": {}})

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))

    def configure(self, **settings):
        usual = {"kind": "KubeletConfiguration", "cpuManagerPolicy": "static", "reservedSystemCPUs": "0-1"}
        self.write(CONFIG, usual | settings)

    def assign_cpus(self, by_pod, shared=None):
        if shared is None:
            shared = format_cpulist(self.online & ~parse_cpulist(",".join(by_pod.values())))
        entries = {pod: {"main": cpus} for pod, cpus in by_pod.items()}
        self.write(CPU_STATE, {"policyName": "static", "defaultCpuSet": shared, "entries": entries})

    def assign_gpus(self, by_pod):
        entries = []
        for pod, ids in by_pod.items():
            by_node = {}
            for device in ids:
                for node in self.gpus[device] or [-1]:
                    by_node.setdefault(node, []).append(device)
            entries.append({"PodUID": pod, "ContainerName": "main", "ResourceName": GPU, "DeviceIDs": by_node})
        data = {"PodDeviceEntries": entries or None, "RegisteredDevices": {GPU: list(self.gpus)}}
        self.write(DEVICE_STATE, {"Data": data})

    def take_offline(self, cpus):
        self.online &= ~parse_cpulist(cpus)
        self.write(f"{SYSTEM}/cpu/online", format_cpulist(self.online))

    def restart_on_online_cpus(self):
        self.allocatable = ids_of(self.online)[2:]
        self.assign_cpus({})

    def answer(self):
        """Encoded here byte by byte, so that it shares no description with the agent."""
        answer = _field(2, b"".join(map(_varint, self.allocatable)))
        for device, nodes in self.gpus.items():
            named = _field(1, GPU.encode()) + _field(2, device.encode())
            for topology in [_field(3, _field(1, b"\x08" + _varint(node))) for node in nodes] or [b""]:
                answer += _field(1, named + topology)
        return answer

    @contextmanager
    def kubelet(self, answer=None):
        socket = self.root / SOCKET
        socket.parent.mkdir(exist_ok=True)
        handler = grpc.unary_unary_rpc_method_handler(answer or (lambda request, context: self.answer()))
        service = grpc.method_handlers_generic_handler("v1.PodResourcesLister", {"GetAllocatableResources": handler})
        with ThreadPoolExecutor(1) as pool:
            server = grpc.server(pool, [service])
            server.add_insecure_port(f"unix:{socket}")
            server.start()
            try:
                yield
            finally:
                server.stop(None).wait()

    def collector(self, sleep=lambda seconds: None, ask_configz=None, **paths):
        sources = Sources(self.root, **paths)
        return Collector(sources, Settings(sources, ask_configz), sleep)

    def report(self, **options):
        with self.kubelet():
            return self.collector(**options).collect()
