"""The topology report: what a node's agent publishes about its hardware, its kubelet and who holds what.

The agent builds a `Report` and writes `to_annotation()`; the scheduler reads it with `parse_report`. People write
reports too, for dry runs, so every refusal names its cause.
"""

import json
from collections import Counter
from collections.abc import Hashable, Iterable
from functools import lru_cache
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from shim.model.cpulist import format_cpulist, parse_cpulist
from shim.model.quantity import nanos
from shim.model.text import decode_text

VERSION = 1
UNKNOWN = "unknown"
"""A setting that the agent could not read. Schedulers from before this value refuse it as an unknown policy."""

MAX_CHARACTERS = 256 * 1024
"""The API server's limit for all of an object's annotations."""
MAX_NUMA_ID = 63
"""The kubelet holds a set of NUMA nodes in 64 bits."""
MAX_ALIGNED_NUMA_NODES = 16
"""Where the kubelet tries every subset of the NUMA nodes."""
MAX_DEVICES = 8192
MAX_SIZE = "64Pi"
"""Sums over NUMA nodes then stay within 64 bits."""

FULL_CORES = "full-pcpus-only"
ACROSS_NUMA = "distribute-cpus-across-numa"
ACROSS_CORES = "distribute-cpus-across-cores"
BY_SOCKET = "align-by-socket"
BY_L3 = "prefer-align-cpus-by-uncorecache"
CLOSEST_NUMA = "prefer-closest-numa-nodes"
NUMA_STRATEGY = "numa-allocation-strategy"
_CPU_OPTIONS = {FULL_CORES, ACROSS_NUMA, ACROSS_CORES, BY_SOCKET, BY_L3, "strict-cpu-reservation", "scale-delay-time"}
_TOPOLOGY_OPTIONS = {CLOSEST_NUMA, "max-allowable-numa-nodes", NUMA_STRATEGY, "numa-score-weights"}
_NO_SWITCHES = {"max-allowable-numa-nodes", "scale-delay-time", NUMA_STRATEGY, "numa-score-weights"}
_STRATEGIES = ("most-allocated", "least-allocated")
_TRUE = {"1", "t", "T", "true", "TRUE", "True"}  # as Go's strconv.ParseBool reads them
_FALSE = {"0", "f", "F", "false", "FALSE", "False"}
_POLICY_FIELDS = {"topologyPolicy", "topologyScope", "cpuPolicy", "memoryPolicy"}

TopologyPolicy = Literal["none", "best-effort", "restricted", "single-numa-node", "unknown"]
TopologyScope = Literal["container", "pod", "unknown"]
Problem = Literal["malformed", "inconsistent", "newer version", "unknown policy", "too large", "withdrawn"]


class ReportError(ValueError):
    """The report cannot be trusted. `reason` is one of a few fixed words; the message adds the particulars."""

    def __init__(self, reason: Problem, detail: str) -> None:
        super().__init__(f"{reason}: {detail}")
        self.reason = reason
        self.detail = detail


def _cpulist(text: str) -> str:
    parse_cpulist(text)
    return text


def _size(quantity: str | int) -> str | int:
    if not 0 <= nanos(quantity) <= nanos(MAX_SIZE):
        raise ValueError(f"a size must be between 0 and {MAX_SIZE}")
    return quantity


Cpulist = Annotated[str, AfterValidator(_cpulist)]
Size = Annotated[str | int, AfterValidator(_size)]
NumaId = Annotated[int, Field(ge=0, le=MAX_NUMA_ID)]


class _Part(BaseModel):
    model_config = ConfigDict(
        defer_build=True, frozen=True, alias_generator=to_camel, validate_by_name=True, use_attribute_docstrings=True
    )


class CpuGroup(_Part):
    """The online CPUs that share a NUMA node, a socket and an L3 cache."""

    numa: NumaId = 0
    socket: int = 0
    l3: int | None = None
    """The id of the L3 cache. Without one, the socket stands for it."""
    cores: tuple[Cpulist, ...]
    """One cpulist for each physical core."""


class NumaNode(_Part):
    id: NumaId
    distances: tuple[Annotated[int, Field(ge=0, le=65535)], ...] = ()
    """To every NUMA node, itself included, in the order of their ids."""
    memory: dict[str, Size] = {}
    """What pods can be given, by resource: `memory`, `hugepages-2Mi`, `hugepages-1Gi`."""


class Device(_Part):
    id: str
    numa: tuple[Annotated[int, Field(ge=-1, le=MAX_NUMA_ID)], ...] = ()
    """The NUMA nodes that the device's plugin names for it, if any."""
    healthy: bool = True


class MemoryBlock(_Part):
    resource: str = "memory"
    numa: tuple[NumaId, ...] = Field(min_length=1)
    size: Size


class ContainerAllocation(_Part):
    """What the kubelet has set aside for one container."""

    pod: str
    """The pod's UID, as the kubelet knows it."""
    container: str
    """Its name, or `*` for the pool of a pod with pod-level resources."""
    cpus: Cpulist = ""
    devices: dict[str, tuple[str, ...]] = {}
    """Device ids, by resource."""
    memory: tuple[MemoryBlock, ...] = ()


class Report(_Part):
    """The value of the node annotation `shim-scheduler/topology`."""

    version: Literal[1]
    boot_id: str = ""
    """The node's `status.nodeInfo.bootID` when the report was made."""
    topology_policy: TopologyPolicy = "none"
    topology_scope: TopologyScope = "container"
    topology_options: dict[str, str] = {}
    cpu_policy: Literal["none", "static"] = "none"
    cpu_options: dict[str, str] = {}
    memory_policy: Literal["None", "Static"] = "None"
    pod_level_managers: bool | None = None
    """The feature gate `PodLevelResourceManagers`. Absent if it is not known."""
    reserved_cpus: Cpulist = ""
    cpus: tuple[CpuGroup, ...] = Field(min_length=1)
    numa: tuple[NumaNode, ...] = ()
    devices: dict[str, tuple[Device, ...]] = {}
    """The devices of each extended resource."""
    allocations: tuple[ContainerAllocation, ...] = ()
    problem: str = ""
    """Why settings are `unknown`, or why the agent has withdrawn the report, which then lists no `cpus`."""

    def enabled_options(self) -> frozenset[str]:
        """The policy options that are switched on."""
        options = self.topology_options | self.cpu_options
        return frozenset(name for name, value in options.items() if value in _TRUE or value in _STRATEGIES)

    def settings_known(self) -> bool:
        return UNKNOWN not in (self.topology_policy, self.topology_scope)

    def numa_ids(self) -> list[int]:
        """The machine's NUMA nodes, ascending. Without a `numa` list, they are those that CPUs and devices name."""
        if self.numa:
            return sorted(node.id for node in self.numa)
        return self._equipped_numa_ids()

    def replayed_numa_ids(self) -> list[int]:
        """Past the limit, as on a GB200, those that hold only memory are left out unless memory is pinned.

        The kubelets that work on such a machine make no hints for them.
        """
        ids = self.numa_ids()
        if len(ids) <= MAX_ALIGNED_NUMA_NODES or self.memory_policy == "Static":
            return ids
        return sorted(set(ids).intersection(self._equipped_numa_ids()))

    def _equipped_numa_ids(self) -> list[int]:
        near_devices = {node for pool in self.devices.values() for device in pool for node in device.numa if node >= 0}
        return sorted({group.numa for group in self.cpus} | near_devices)

    def to_annotation(self) -> str:
        return self.model_dump_json(by_alias=True, exclude_defaults=True)

    @model_validator(mode="after")
    def _check(self) -> Self:
        for check in (_check_options, _check_cpus, _check_numa, _check_names, _check_limits):
            check(self)
        return self


def _check_options(report: Report) -> None:
    for options, known in ((report.cpu_options, _CPU_OPTIONS), (report.topology_options, _TOPOLOGY_OPTIONS)):
        for name, value in options.items():
            if name not in known and value not in _FALSE:
                raise ReportError("unknown policy", f"the option {name[:60]!r} is not implemented")
            if name == NUMA_STRATEGY and value not in ("", "none", *_STRATEGIES):
                raise ReportError("unknown policy", f"{name} {value[:60]!r}")
            if name not in _NO_SWITCHES and value not in _TRUE and value not in _FALSE:
                raise ReportError("malformed", f"the option {name} must be true or false")


def _check_cpus(report: Report) -> None:
    seen = 0
    for group in report.cpus:
        for core in map(parse_cpulist, group.cores):
            if not core:
                raise ReportError("inconsistent", "a core has no CPUs")
            if core & seen:
                raise ReportError("inconsistent", f"CPU {format_cpulist(core & seen)[:40]} is in two cores")
            seen |= core
    if not seen:
        raise ReportError("inconsistent", "no CPU is listed")


def _check_numa(report: Report) -> None:
    known = set(report.numa_ids())
    named = {group.numa for group in report.cpus}
    named.update(node for held in report.allocations for block in held.memory for node in block.numa)
    if missing := named - known:
        raise ReportError("inconsistent", f"NUMA node {min(missing)} is used but not listed")
    for node in report.numa:
        if node.distances and len(node.distances) < len(known):
            raise ReportError("inconsistent", f"NUMA node {node.id} needs {len(known)} distances")
    if report.memory_policy == "Static" and not any(node.memory for node in report.numa):
        raise ReportError("inconsistent", "the Static memory policy needs each NUMA node's memory")


def _check_names(report: Report) -> None:
    _once("NUMA node", (node.id for node in report.numa))
    _once("container", (f"{held.pod}/{held.container}" for held in report.allocations))
    for pool in report.devices.values():
        _once("device", (device.id for device in pool))


def _once(kind: str, names: Iterable[Hashable]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ReportError("inconsistent", f"{kind} {name!r:.120} is listed twice")


def _check_limits(report: Report) -> None:
    tries_subsets = (
        report.topology_policy != "none" or report.memory_policy == "Static" or ACROSS_NUMA in report.enabled_options()
    )
    if tries_subsets and len(report.replayed_numa_ids()) > MAX_ALIGNED_NUMA_NODES:
        raise ReportError("too large", f"these policies are replayed on at most {MAX_ALIGNED_NUMA_NODES} NUMA nodes")
    if sum(map(len, report.devices.values())) > MAX_DEVICES:
        raise ReportError("too large", f"more than {MAX_DEVICES} devices")


def withdrawal(problem: str) -> str:
    """The annotation of a node whose agent can make no report. No version of the scheduler trusts it."""
    return json.dumps({"version": VERSION, "problem": problem})


@lru_cache(maxsize=64)
def parse_report(text: str) -> Report:
    """Read the annotation's text, or raise `ReportError`."""
    if len(text) > MAX_CHARACTERS:
        raise ReportError("too large", f"more than {MAX_CHARACTERS} characters")
    try:
        return Report.model_validate_json(decode_text(text.encode(errors="replace")))
    except ValidationError as error:
        raise explain_invalid(error) from None
    except ValueError as error:
        raise ReportError("malformed", str(error)) from None


def explain_invalid(error: ValidationError) -> ReportError:
    first = error.errors(include_url=False)[0]  # fields are checked in order, so a wrong version comes first
    place, value = ".".join(str(step)[:60] for step in first["loc"]), first["input"]
    if isinstance(cause := first.get("ctx", {}).get("error"), ReportError):
        return cause
    if place == "version" and isinstance(value, int) and value > VERSION:
        return ReportError("newer version", f"version {value!r:.20}; this scheduler reads version {VERSION}")
    if place == "cpus" and first["type"] == "missing" and isinstance(problem := value.get("problem"), str):
        return ReportError("withdrawn", problem[:1000])
    if place in _POLICY_FIELDS and isinstance(value, str):
        return ReportError("unknown policy", f"{place} {value[:60]!r}")
    message = first["msg"].removeprefix("Value error, ")
    return ReportError("malformed", f"{place}: {message}" if place else message)
