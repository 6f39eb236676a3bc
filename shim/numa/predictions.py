"""What pods that no report lists yet take from a machine: by our stored prediction, or else by a replay."""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache, reduce
from operator import or_
from typing import NamedTuple

from msgspec.structs import replace

from shim.model.numa_request import ContainerRequest, NumaRequest
from shim.numa.allocation import Allocation, Block, Grant
from shim.numa.machine import Machine
from shim.numa.replay import Granted, Undecided, remembered_replay
from shim.numa.requests import asks_for_any, managed
from shim.numa.state import Tally


class Resident(NamedTuple):
    """A pod that is bound or assumed on the node and has not finished."""

    uid: str
    """As the kubelet knows it: for a static pod, the value of `kubernetes.io/config.mirror`."""
    demand: NumaRequest
    prediction: str = ""
    """Our allocation annotation; empty for other schedulers' pods."""
    started: bool = False
    """The kubelet has admitted it."""


def charge_unlisted(tally: Tally, resident: Resident) -> Sequence[Grant]:
    """A prediction stands unless the machine or the report contradicts it."""
    if resident.prediction:
        predicted = _read(tally.machine, resident.demand, resident.prediction)
        if predicted and tally.has_room(predicted[1]):
            tally.charge(predicted[1])
            tally.unsettled |= predicted[0].uncertain
            return predicted[0].grants
    request = managed(tally.machine, resident.demand)
    if not request.containers:
        return ()
    outcome = remembered_replay(tally.freeze(), request)
    if not isinstance(outcome, Granted):
        # A pod that the kubelet will refuse takes nothing. If it has started all the same, the replay missed something.
        tally.unsettled |= resident.started or isinstance(outcome, Undecided)
        return ()
    ended = {container.name for container in request.containers if container.role == "init"}
    tally.charge(claim_of(outcome.allocation.grants, ended))
    tally.unsettled |= outcome.allocation.uncertain
    return outcome.allocation.grants


def charge_rest(tally: Tally, resident: Resident, request: NumaRequest, held: tuple[Grant, ...]) -> Sequence[Grant]:
    """For a pod that the report caught in mid-admission, add what its containers are about to get."""
    before = {grant.container: grant for grant in held}
    allocation = (
        _confirmed_prediction(tally, resident, before) if request == managed(tally.machine, resident.demand) else None
    )
    if allocation is None:
        outcome = remembered_replay(tally.freeze(), request, held)
        if not isinstance(outcome, Granted):
            tally.unsettled |= isinstance(outcome, Undecided)
            return ()
        allocation = outcome.allocation
    added = _rest(allocation, before)
    tally.charge(claim_of(added))
    tally.unsettled |= allocation.uncertain
    return added


def _confirmed_prediction(tally: Tally, resident: Resident, before: Mapping[str, Grant]) -> Allocation | None:
    """Our prediction, if what the pod holds so far is just as it says and there is room for the rest."""
    predicted = _read(tally.machine, resident.demand, resident.prediction) if resident.prediction else None
    if predicted is None:
        return None
    allocation, own = predicted[0], 0
    for grant in allocation.grants:
        if held := before.get(grant.container):
            own |= held.cpus
            if held.cpus not in (0, grant.cpus) or held.nodes & ~grant.nodes:
                return None
    rest = claim_of(_rest(allocation, before))
    return allocation if tally.has_room(replace(rest, cpus=rest.cpus & ~own)) else None


def _rest(allocation: Allocation, before: Mapping[str, Grant]) -> list[Grant]:
    return [_beyond(grant, before.get(grant.container)) for grant in allocation.grants]


def _beyond(grant: Grant, held: Grant | None) -> Grant:
    if held is None:
        return grant
    listed = held.device_counts()
    draws = tuple(draw for draw in grant.devices if draw.resource not in listed)
    return Grant(grant.container, grant.nodes, grant.cpus & ~held.cpus, draws, () if held.memory else grant.memory)


def claim_of(grants: Sequence[Grant], ended: Collection[str] = ()) -> Grant:
    """Init containers keep their CPUs and devices for the pod's life, but their memory only until they have `ended`."""
    cpus = reduce(or_, [grant.cpus for grant in grants], 0)
    draws = tuple(draw for grant in grants for draw in grant.devices if not draw.reused)
    blocks = tuple(
        Block(block.resource, block.nodes, block.size if ended else block.size - block.reused)
        for grant in grants
        if grant.container not in ended
        for block in grant.memory
    )
    return Grant("", cpus=cpus, devices=draws, memory=blocks)


@lru_cache(maxsize=4096)
def _read(machine: Machine, request: NumaRequest, text: str) -> tuple[Allocation, Grant] | None:
    """None unless the text is a prediction for this request on this machine."""
    allocation = Allocation.from_annotation(text)
    wanted = {c.name: c for c in managed(machine, request).containers if asks_for_any(c)}
    if allocation is None or wanted.keys() != {grant.container for grant in allocation.grants}:
        return None
    if not all(_satisfies(machine, grant, wanted[grant.container]) for grant in allocation.grants):
        return None
    return allocation, claim_of(allocation.grants)


def _satisfies(machine: Machine, grant: Grant, wanted: ContainerRequest) -> bool:
    return (
        grant.cpus.bit_count() == wanted.cpus
        and grant.device_counts() == {resource: count for resource, count in wanted.devices if count}
        and all(draw.among and set(draw.among) <= set(machine.pools[draw.resource].kinds) for draw in grant.devices)
        and all(len(set(draw.among)) == len(draw.among) for draw in grant.devices)
        and sorted((block.resource, block.size) for block in grant.memory) == sorted(wanted.memory)
        and all(block.reused <= block.size and not block.nodes & ~machine.all_numa for block in grant.memory)
    )
