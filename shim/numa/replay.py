"""The Topology Manager's admission of one pod: hints, merge, then devices, CPUs and memory for each container."""

from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from operator import or_
from typing import NamedTuple

from msgspec.structs import replace

from shim.model.memos import memo
from shim.model.numa_request import ContainerRequest, NumaRequest
from shim.model.report import NUMA_STRATEGY
from shim.numa import refusal
from shim.numa.allocation import Allocation, Block, Draw, Grant
from shim.numa.cpus import CpuManager
from shim.numa.devices import MAX_OUTCOMES, ChoiceEnumerator, DeviceManager, ImpossibleDrawError
from shim.numa.hints import Affinity, merge, tied_with
from shim.numa.machine import Machine
from shim.numa.memory import MemoryManager
from shim.numa.refusal import Refused, RejectionError, why_misaligned
from shim.numa.requests import asks_for_any, whole_pod
from shim.numa.state import Occupancy

_NOTHING = Grant("")


class Granted(NamedTuple):
    allocation: Allocation
    stolen: int = 0
    """CPUs that the kubelet would pick though they are reserved or in use."""


class Undecided(NamedTuple):
    """The kubelet's verdict depends on its random device picks."""

    refusal: Refused


def replay(occupancy: Occupancy, request: NumaRequest, held: tuple[Grant, ...] = ()) -> Granted | Refused | Undecided:
    """What the kubelet does with a `managed` request, over every way in which its random draws can go.

    `held` is what containers of this pod have already; `occupancy` must not count it as free.
    """
    choices = ChoiceEnumerator()
    granted: list[Granted] = []
    refusals: list[Refused] = []
    for _ in range(_affordable_runs(occupancy.machine)):
        with suppress(ImpossibleDrawError):
            outcome = _Admission(occupancy, request, held, choices).run()
            if isinstance(outcome, Granted):
                granted.append(outcome)
            else:
                refusals.append(outcome)
        if granted and refusals:
            break
        if not choices.advance():
            if granted or refusals:
                return _agreed(granted) if granted else refusals[0]
            break
    if placement_is_moot(occupancy.machine, request) and bool(granted) != bool(refusals):
        return Granted(replace(_agreed(granted).allocation, uncertain=True)) if granted else refusals[0]
    return Undecided(_left_to_chance(occupancy, request, refusals))


remembered_replay = memo(maxsize=4096)(replay)


def placement_is_moot(machine: Machine, request: NumaRequest) -> bool:
    """Is the verdict the same wherever earlier pods landed?"""
    return machine.admits_by_totals and not request.single_numa


def _affordable_runs(machine: Machine) -> int:
    """A best-effort merge doubles in cost with each NUMA node."""
    nodes = len(machine.numa_ids)
    return MAX_OUTCOMES if machine.policy != "best-effort" or nodes <= 4 else 12 if nodes <= 8 else 3


def _left_to_chance(occupancy: Occupancy, request: NumaRequest, refusals: Sequence[Refused]) -> Refused:
    asked = {resource for container in request.containers for resource, _ in container.devices}
    risk = f"; at worst it {refusals[0].detail}" if refusals and refusals[0].detail.startswith("needs") else ""
    if unknown := sorted(asked & {draw.resource for draw in occupancy.open_draws}):
        detail = f"depends on which {refusal.listed(unknown)} the kubelet picked for an earlier pod{risk}"
        return Refused(refusal.AWAITING_REPORT, detail)
    if NUMA_STRATEGY in occupancy.machine.options:
        return Refused(refusal.UNPREDICTABLE, f"depends on which NUMA nodes the kubelet's {NUMA_STRATEGY} picks{risk}")
    detail = f"depends on which {refusal.listed(sorted(asked))} the kubelet picks, at random, for an earlier container"
    return Refused(refusal.UNPREDICTABLE, detail + risk)


def _agreed(outcomes: Sequence[Granted]) -> Granted:
    """One allocation that covers them all."""
    if len(outcomes) == 1:
        return outcomes[0]
    grants, uncertain = [], False
    for versions in zip(*(outcome.allocation.grants for outcome in outcomes), strict=True):
        uncertain |= len({(grant.cpus, grant.memory) for grant in versions}) > 1
        nodes = reduce(or_, [grant.nodes for grant in versions])
        grants.append(replace(versions[0], nodes=nodes, devices=_covering_draws(versions)))
    stolen = reduce(or_, [outcome.stolen for outcome in outcomes])
    return Granted(Allocation(tuple(grants), uncertain), stolen)


def _covering_draws(versions: Sequence[Grant]) -> tuple[Draw, ...]:
    if len({grant.devices for grant in versions}) == 1:
        return versions[0].devices
    kinds: dict[tuple[str, bool], set[int]] = {}
    counts: dict[tuple[str, bool], int] = {}
    for grant in versions:
        for draw in grant.devices:
            key = draw.resource, draw.reused
            kinds.setdefault(key, set()).update(draw.among)
            counts[key] = counts.get(key, 0) + draw.count * (grant is versions[0])
    return tuple(Draw(key[0], tuple(sorted(among)), counts[key], key[1]) for key, among in kinds.items())


class _Admission:
    """One run, for one outcome of the kubelet's random device picks."""

    def __init__(
        self, occupancy: Occupancy, request: NumaRequest, held: tuple[Grant, ...], choices: ChoiceEnumerator
    ) -> None:
        self._machine = occupancy.machine
        self._demand = request
        self._choices = choices
        self._held = {grant.container: grant for grant in held}
        self._cpus = CpuManager(occupancy.machine, occupancy.cpus)
        self._memory = MemoryManager(occupancy) if occupancy.machine.memory else None
        resources = {resource for container in request.containers for resource, _ in container.devices}
        self._devices = {resource: DeviceManager(occupancy, resource, choices) for resource in resources}

    def run(self) -> Granted | Refused:
        grants, subject = [], ""
        try:
            shared = self._align(whole_pod(self._demand), self._all_held()) if self._machine.pod_scope else None
            for container in self._demand.containers:
                subject = f"container {container.name} " if len(self._demand.containers) > 1 else ""
                held = self._held.get(container.name, _NOTHING)
                affinity = shared or self._align(container, held)
                if asks_for_any(container):
                    grants.append(self._allocate(container, held, affinity))
        except RejectionError as rejection:
            reason, detail = rejection.args
            return Refused(reason, subject + detail)
        return Granted(Allocation(tuple(grants)), self._cpus.stolen)

    def _all_held(self) -> Grant:
        held = _NOTHING
        for grant in self._held.values():
            nodes, cpus = held.nodes | grant.nodes, held.cpus | grant.cpus
            held = Grant("", nodes, cpus, held.devices + grant.devices, held.memory + grant.memory)
        return held

    def _align(self, wanted: ContainerRequest, held: Grant) -> Affinity:
        if self._machine.policy == "none":
            return Affinity()
        opinions = [self._devices[name].hints(count, _draws_of(held, name)) for name, count in wanted.devices]
        if wanted.cpus:
            opinions.insert(0, self._cpus.hints(wanted.cpus, held.cpus))
        if self._memory and wanted.memory:
            opinions.append(self._memory.hints(wanted.memory, held.memory))
        lists = [hints for hints in opinions if hints]
        affinity = merge(self._machine, lists)
        if affinity is None and held.nodes:  # whatever holds something has passed the merge already
            return Affinity(held.nodes)
        if affinity is None:
            raise RejectionError(refusal.MISALIGNED, why_misaligned(self._machine, lists))
        if NUMA_STRATEGY in self._machine.options:  # its scores are not replayed, so it may break a tie either way
            tied = tied_with(affinity, self._machine, lists)
            return tied[self._choices.choose(len(tied))]
        return affinity

    def _allocate(self, container: ContainerRequest, held: Grant, affinity: Affinity) -> Grant:
        draws: list[Draw] = []
        for resource, count in container.devices:
            is_init = container.role == "init"
            draws += self._devices[resource].allocate(count, is_init, _draws_of(held, resource), affinity.nodes)
        cpus = self._cpus.allocate(container, held.cpus, affinity.nodes) if container.cpus else 0
        blocks = self._memory.allocate(container, held.memory, affinity) if self._memory and container.memory else ()
        nodes = span(self._machine.numa_of(cpus), draws, blocks, affinity.nodes)
        return Grant(container.name, nodes, cpus, tuple(draws), tuple(blocks))


def _draws_of(grant: Grant, resource: str) -> Sequence[Draw]:
    return [draw for draw in grant.devices if draw.resource == resource] if grant.devices else ()


def span(cpu_nodes: int, draws: Sequence[Draw], blocks: Sequence[Block], hinted: int) -> int:
    """The NUMA nodes that a container may end up on. A device that touches several is at home on any one of them."""
    nodes = cpu_nodes
    for block in blocks:
        nodes |= block.nodes
    for kind in sorted([kind for draw in draws for kind in draw.among], key=int.bit_count):
        if not kind & nodes:
            homes = kind & hinted or kind
            nodes |= homes & -homes
    return nodes
