"""The state files of the kubelet's CPU, memory and device managers.

They are the only source that names pods by UID and that shows what finished init containers still hold.
"""

from pathlib import Path
from typing import TypeVar

import msgspec

from shim.agent.config import KubeletConfig
from shim.agent.podresources import Allocatable
from shim.agent.sources import Sources, exists, read_text, reading

CPU_FILE = "cpu_manager_state"
MEMORY_FILE = "memory_manager_state"
DEVICE_FILE = "kubelet_internal_checkpoint"
NO_NUMA_NODE = -1

State = TypeVar("State")

# Go writes an empty map or list as null, or leaves it out: hence `| None` throughout.


class PodCpus(msgspec.Struct, rename="camel"):
    cpu_set: str = ""


class CpuState(msgspec.Struct, rename="camel"):
    policy_name: str
    default_cpu_set: str
    entries: dict[str, dict[str, str]] | None = None
    """Pod UID, then container, to a cpulist."""
    pod_entries: dict[str, PodCpus] | None = None


class MemoryTable(msgspec.Struct):
    allocatable: int


class NumaMemory(msgspec.Struct, rename="camel"):
    memory_map: dict[str, MemoryTable]


class MemoryBlock(msgspec.Struct, rename="camel"):
    numa_affinity: list[int]
    type: str
    size: int


class PodMemory(msgspec.Struct, rename="camel"):
    memory_blocks: list[MemoryBlock] | None = None


class MemoryState(msgspec.Struct, rename="camel"):
    policy_name: str
    machine_state: dict[int, NumaMemory] | None
    entries: dict[str, dict[str, list[MemoryBlock] | None]] | None = None
    pod_entries: dict[str, PodMemory] | None = None


class _Envelope(msgspec.Struct):
    data: str = ""
    """From Kubernetes 1.37, the state as JSON text. The keys beside it are only a copy for downgrades."""


class DeviceEntry(msgspec.Struct):
    pod: str = msgspec.field(name="PodUID")
    container: str = msgspec.field(name="ContainerName")
    resource: str = msgspec.field(name="ResourceName")
    ids_by_numa_node: dict[int, list[str]] = msgspec.field(name="DeviceIDs")


class DeviceData(msgspec.Struct, rename="pascal"):
    pod_device_entries: list[DeviceEntry] | None
    registered_devices: dict[str, list[str] | None] | None


class DeviceState(msgspec.Struct, rename="pascal"):
    data: DeviceData


def read_states(
    sources: Sources, config: KubeletConfig, allocatable: Allocatable
) -> tuple[CpuState, MemoryState, DeviceData]:
    """A manager that has nothing to hand out may have written no file."""
    cpus, memory = map(sources.kubelet_file, (CPU_FILE, MEMORY_FILE))
    devices = sources.device_plugins / DEVICE_FILE
    has_cpus = config.cpu_policy != "none" or allocatable.cpus or exists(cpus)
    has_memory = config.memory_policy != "None" or exists(memory)
    has_devices = allocatable.devices or exists(devices)
    return (
        _read(cpus, CpuState) if has_cpus else CpuState("none", ""),
        _read(memory, MemoryState) if has_memory else MemoryState("None", {}),
        _read(devices, DeviceState).data if has_devices else DeviceData([], {}),
    )


def _read(path: Path, kind: type[State]) -> State:
    with reading(path):
        text = read_text(path)
        return msgspec.json.decode(msgspec.json.decode(text, type=_Envelope).data or text, type=kind)
