"""The machine's CPUs and NUMA nodes, read from sysfs by the rules of cAdvisor, which the kubelet uses."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from shim.agent.sources import SourceError, exists, list_dir, read_text, reading
from shim.model.cpulist import format_cpulist, ids_of, mask_of, parse_cpulist
from shim.model.quantity import HUGE_PAGES, MEMORY, spell

KIB = 1024


@dataclass(frozen=True, slots=True)
class Core:
    numa: int
    socket: int
    l3: int
    cpus: int


@dataclass(frozen=True, slots=True)
class Node:
    id: int
    distances: list[int]
    memory: dict[str, int]
    """Bytes by resource. Huge pages are not counted in `memory` too."""


@dataclass(frozen=True, slots=True)
class Machine:
    online: int
    cores: list[Core]
    nodes: list[Node]


def read_online(system: Path) -> int:
    return _cpulist(system / "cpu/online")


def read_machine(system: Path) -> Machine:
    online = read_online(system)
    sockets = {cpu: _number(system / f"cpu/cpu{cpu}/topology/physical_package_id") for cpu in ids_of(online)}
    folders = _numbered(system / "node", r"node(\d+)")
    if folders:
        numa = {cpu: node for node, folder in folders.items() for cpu in ids_of(_cpulist(folder / "cpulist"))}
        nodes = [Node(node, _distances(folder), _memory(folder)) for node, folder in folders.items()]
    else:  # a kernel built without NUMA: each socket stands for a node
        numa = sockets
        nodes = [Node(node, [], {}) for node in sorted(set(sockets.values()))]
    if unassigned := online & ~mask_of(numa):
        raise SourceError(f"{system}/node puts CPU {format_cpulist(unassigned)} in no NUMA node")

    threads: dict[tuple[int, int, int], int] = defaultdict(int)
    for cpu, socket in sockets.items():
        threads[numa[cpu], socket, _number(system / f"cpu/cpu{cpu}/topology/core_id")] |= 1 << cpu
    cores_in = Counter(node for node, _, _ in threads)
    cores = []
    for (node, socket, _), cpus in threads.items():
        l3 = _l3(system / f"cpu/cpu{ids_of(cpus)[0]}/cache", cpus_in_node=cores_in[node] * cpus.bit_count())
        cores.append(Core(node, socket, socket if l3 is None else l3, cpus))
    return Machine(online, cores, nodes)


def _l3(caches: Path, cpus_in_node: int) -> int | None:
    """The L3 cache's id. None if it spans the whole NUMA node: the kubelet then uses the socket's id instead."""
    for cache in _numbered(caches, r"index(\d+)").values():
        described = all(exists(cache / name) for name in ("level", "id", "shared_cpu_list"))  # not in every guest
        if described and _number(cache / "level") > 2:
            return None if _cpulist(cache / "shared_cpu_list").bit_count() == cpus_in_node else _number(cache / "id")
    return None


def _distances(node: Path) -> list[int]:
    with reading(node / "distance"):
        return [int(distance) for distance in read_text(node / "distance").split()]


def _memory(node: Path) -> dict[str, int]:
    total = re.search(r"MemTotal:\s*(\d+) kB", read_text(node / "meminfo"))
    if not total:
        raise SourceError(f"cannot read {node}/meminfo: it has no MemTotal")
    huge_pages = {
        HUGE_PAGES + spell(MEMORY, size * KIB): size * KIB * _number(folder / "nr_hugepages")
        for size, folder in _numbered(node / "hugepages", r"hugepages-(\d+)kB").items()
    }
    return {MEMORY: int(total[1]) * KIB - sum(huge_pages.values()), **huge_pages}


def _numbered(directory: Path, pattern: str) -> dict[int, Path]:
    """The entries whose names match, by their number, ascending. A kernel without the feature has no directory."""
    paths = list_dir(directory) if exists(directory) else []
    return dict(sorted((int(match[1]), path) for path in paths if (match := re.fullmatch(pattern, path.name))))


def _number(path: Path) -> int:
    with reading(path):
        return int(read_text(path))


def _cpulist(path: Path) -> int:
    with reading(path):
        return parse_cpulist(read_text(path))
