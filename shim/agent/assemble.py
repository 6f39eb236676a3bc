"""Build the topology report from the node's files. Inputs that contradict each other raise `SourceError`."""

import json
import logging
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from shim.agent.checkpoints import CPU_FILE, MEMORY_FILE, NO_NUMA_NODE, CpuState, DeviceData, MemoryBlock, MemoryState
from shim.agent.config import POD_LEVEL_MANAGERS, KubeletConfig
from shim.agent.podresources import Allocatable, DeviceNodes
from shim.agent.sources import SourceError
from shim.agent.sysfs import Machine
from shim.model.cpulist import CpulistError, format_cpulist, ids_of, mask_of, parse_cpulist
from shim.model.numa_request import POOL
from shim.model.quantity import MEMORY, spell
from shim.model.report import MAX_CHARACTERS, UNKNOWN, VERSION, ReportError, parse_report

log = logging.getLogger(__name__)

Document = dict[str, Any]
"""A report as JSON. It is not yet a `Report`, which cannot hold a policy that this release does not know."""

_STALE_CONFIG = "is it set by a flag of the kubelet, or was it edited after the kubelet started?"


@dataclass(frozen=True, slots=True)
class Inputs:
    boot_id: str
    machine: Machine
    config: KubeletConfig
    allocatable: Allocatable
    cpus: CpuState
    memory: MemoryState
    devices: DeviceData


def assemble(inputs: Inputs) -> Document:
    config = inputs.config
    _check_policy("cpuManagerPolicy", config.cpu_policy, CPU_FILE, inputs.cpus.policy_name)
    _check_policy("memoryManagerPolicy", config.memory_policy, MEMORY_FILE, inputs.memory.policy_name)
    has_pools = bool(inputs.cpus.pod_entries or inputs.memory.pod_entries)
    pod_level = has_pools or config.feature_gates.get(POD_LEVEL_MANAGERS)
    return {
        "version": VERSION,
        **({"bootId": inputs.boot_id} if inputs.boot_id else {}),
        "topologyPolicy": config.topology_policy,
        "topologyScope": config.topology_scope,
        "topologyOptions": config.topology_options,
        "cpuPolicy": config.cpu_policy,
        "cpuOptions": config.cpu_options,
        "memoryPolicy": config.memory_policy,
        **({} if pod_level is None else {"podLevelManagers": pod_level}),
        "reservedCpus": format_cpulist(_reserved_cpus(inputs)),
        "cpus": _cpu_groups(inputs.machine),
        "numa": _numa_nodes(inputs.machine, inputs.memory),
        "devices": _devices(inputs.allocatable.devices, inputs.devices),
        "allocations": _allocations(inputs),
    }


def to_annotation(document: Document) -> str:
    """The report in its shortest form, checked as the scheduler will check it."""
    return _checked(json.dumps(document, separators=(",", ":")))


@lru_cache(maxsize=1)
def _checked(text: str) -> str:
    try:
        return parse_report.__wrapped__(text).to_annotation()  # skip its cache, which would only fill with old reports
    except ReportError as error:
        if error.reason not in ("unknown policy", "too large") or len(text) > MAX_CHARACTERS:
            raise SourceError(f"the report cannot be published: {error}") from error
        # Publish it anyway. Otherwise the scheduler would use an old report, or ignore NUMA on this node.
        log.warning("the scheduler will keep aligned pods off this node: %s", error)
        return text


def _check_policy(setting: str, configured: str, file: str, running: str) -> None:
    if configured != running:
        raise SourceError(f"{setting} is {configured!r}, but {file} says {running!r}: {_STALE_CONFIG}")


def _cpus(text: str, source: str) -> int:
    try:
        return parse_cpulist(text)
    except CpulistError as error:
        raise SourceError(f"{source}: {error}") from error


def _reserved_cpus(inputs: Inputs) -> int:
    """The kubelet's own answer counts, because it picks the CPUs itself when only their number is configured."""
    configured = _cpus(inputs.config.reserved_cpus, "reservedSystemCPUs")
    if inputs.config.cpu_policy != "static":
        return configured
    online, allocatable = inputs.machine.online, mask_of(inputs.allocatable.cpus)
    if not allocatable and configured != online and online.bit_count() > 1:
        raise SourceError("the kubelet names no allocatable CPU: its CPU manager has not started yet")
    reserved = online & ~allocatable
    _check_every_cpu_is_known(inputs, reserved)
    if configured and configured != reserved:
        raise SourceError(
            f"reservedSystemCPUs is {format_cpulist(configured)!r}, "
            f"but the kubelet reserves {format_cpulist(reserved)!r}: {_STALE_CONFIG}"
        )
    return reserved


def _check_every_cpu_is_known(inputs: Inputs, reserved: int) -> None:
    """A CPU leaves the shared pool and enters a container in two writes; between them it is in neither."""
    known = _cpus(inputs.cpus.default_cpu_set, CPU_FILE)
    for containers in _cpus_by_pod(inputs.cpus).values():
        for cpus in containers.values():
            known |= _cpus(cpus, CPU_FILE)
    if "strict-cpu-reservation" in inputs.config.cpu_options or inputs.config.topology_policy == UNKNOWN:
        known |= reserved
    if mismatched := known ^ inputs.machine.online:
        raise SourceError(
            f"{CPU_FILE} and sysfs disagree about CPU {format_cpulist(mismatched)}: "
            "did it go online or offline after the kubelet started?"
        )


def _cpu_groups(machine: Machine) -> list[Document]:
    groups = defaultdict(list)
    for core in machine.cores:
        groups[core.numa, core.socket, core.l3].append(",".join(map(str, ids_of(core.cpus))))
    return [
        {"numa": numa, "socket": socket, "l3": l3, "cores": cores}
        for (numa, socket, l3), cores in sorted(groups.items())
    ]


def _numa_nodes(machine: Machine, state: MemoryState) -> list[Document]:
    memory = {node.id: node.memory for node in machine.nodes}
    if state.policy_name == "Static":
        tables = state.machine_state or {}
        if tables.keys() != memory.keys():
            raise SourceError(f"{MEMORY_FILE} has NUMA nodes {sorted(tables)}, but sysfs has {sorted(memory)}")
        memory = {node: {name: of.allocatable for name, of in tables[node].memory_map.items()} for node in tables}
    return [
        {
            "id": node.id,
            "distances": node.distances,
            "memory": {name: spell(name, size) for name, size in memory[node.id].items() if size or name == MEMORY},
        }
        for node in machine.nodes
    ]


def _devices(healthy: DeviceNodes, state: DeviceData) -> dict[str, list[Document]]:
    """The API lists healthy devices only, so one that a container holds and the API omits is unhealthy."""
    # A resource stays listed with no devices while its plugin is away, so that the scheduler still aligns it.
    known: DeviceNodes = {resource: {} for resource in state.registered_devices or {}}
    for entry in state.pod_device_entries or ():
        for node, ids in entry.ids_by_numa_node.items():
            for device in ids:
                known.setdefault(entry.resource, {}).setdefault(device, set()).add(node)
    for resource, pool in healthy.items():
        known.setdefault(resource, {}).update(pool)
    return {
        resource: [
            {"id": device, "numa": sorted(nodes - {NO_NUMA_NODE}), "healthy": device in healthy.get(resource, ())}
            for device, nodes in sorted(pool.items())
        ]
        for resource, pool in sorted(known.items())
    }


def _cpus_by_pod(state: CpuState) -> dict[str, dict[str, str]]:
    """A pod's pool takes the place of its containers' entries, which only divide it."""
    return (state.entries or {}) | {pod: {POOL: pool.cpu_set} for pod, pool in (state.pod_entries or {}).items()}


def _memory_by_pod(state: MemoryState) -> dict[str, dict[str, list[MemoryBlock] | None]]:
    return (state.entries or {}) | {pod: {POOL: pool.memory_blocks} for pod, pool in (state.pod_entries or {}).items()}


def _allocations(inputs: Inputs) -> list[Document]:
    """Entries of deleted pods stay, as in the kubelet's files. The scheduler sees deletions sooner, and drops them."""
    held: dict[tuple[str, str], Document] = defaultdict(dict)
    for pod, cpulists in _cpus_by_pod(inputs.cpus).items():
        for container, cpus in cpulists.items():
            held[pod, container]["cpus"] = cpus
    for entry in sorted(inputs.devices.pod_device_entries or (), key=lambda entry: entry.resource):
        ids = {device for on_node in entry.ids_by_numa_node.values() for device in on_node}
        held[entry.pod, entry.container].setdefault("devices", {})[entry.resource] = sorted(ids)
    for pod, containers in _memory_by_pod(inputs.memory).items():
        for container, blocks in containers.items():
            held[pod, container]["memory"] = [
                {"resource": block.type, "numa": block.numa_affinity, "size": spell(block.type, block.size)}
                for block in sorted(blocks or (), key=lambda block: block.type)
            ]
    return [{"pod": pod, "container": container, **held[pod, container]} for pod, container in sorted(held)]
