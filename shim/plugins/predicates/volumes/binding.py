"""Bound claims must be within a node's reach. Each of the others must find a volume there, or have one made."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np
from msgspec import Struct

from shim.framework.cycle import CycleState, FilterResult
from shim.framework.node_attributes import Mask
from shim.model.pod import Pod
from shim.plugins.predicates.volumes.claims import Mounted
from shim.plugins.predicates.volumes.objects import Choice, Claim, Volume
from shim.plugins.predicates.volumes.reach import can_attach, named, reached, same_topology
from shim.plugins.predicates.volumes.state import Storage
from shim.plugins.predicates.volumes.supply import NONE, Integers, Supply, capacities, free_volumes

OUT_OF_REACH = "node(s) didn't match PersistentVolume's node affinity"
NO_VOLUME = "node(s) didn't find available persistent volumes to bind"
NO_SPACE = "node(s) did not have enough free storage"
VOLUME_GONE = "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"

_NO_PROVISIONER = ("", "kubernetes.io/no-provisioner")
_SHARED_BY_NODES = ("ReadWriteMany", "ReadOnlyMany")


class _Match(Struct, gc=False):
    """The existing volumes that an unbound claim would get. On the other nodes, it needs a new one."""

    claim: Claim
    found: Mask
    allowed: Mask | bool = True
    """The nodes that an earlier decision about the claim leaves."""
    only: Volume | None = None
    """The volume, if it is the same on all nodes."""
    picks: tuple[Supply[Volume], Integers] | None = None
    selected: str = ""
    """The node that its new volume is made for, if others may use that too."""

    def choice(self, row: int) -> Choice:
        volume = None
        if self.found[row]:
            volume = self.picks[0].item(self.picks[1][row]) if self.picks else self.only
        return Choice(
            self.claim.key, self.claim.uid, *((volume.key, volume.uid) if volume else ("", "")), self.selected
        )


def filter_nodes(cycle: CycleState, pod: Pod, mounted: Mounted) -> Iterator[FilterResult]:
    if mounted:
        out_of_reach, gone = _check_bound(cycle, [claim for _, claim in mounted if claim.bound])
        yield FilterResult(out_of_reach, OUT_OF_REACH)
        if matches := _matches(cycle, pod, mounted):
            no_volume, no_space = _check_unbound(cycle, matches)
            yield FilterResult(no_volume, NO_VOLUME, joins=True)
            yield FilterResult(no_space, NO_SPACE, joins=True)
        if gone is not None:
            yield FilterResult(gone, VOLUME_GONE, joins=True)


def choose(cycle: CycleState, pod: Pod, mounted: Mounted, row: int) -> tuple[Choice, ...]:
    """A claim that is mounted twice is checked twice, as in kube-scheduler, but gets one volume."""
    choices: dict[str, Choice] = {}
    for match in _matches(cycle, pod, mounted):
        choices.setdefault(match.claim.key, match.choice(row))
    return tuple(choices.values())


def _check_bound(cycle: CycleState, claims: list[Claim]) -> tuple[Mask, Mask | None]:
    """A node gives the reason of the first claim that fails there."""
    present = passed = cycle.index.present
    for claim in claims:
        volume = cycle.state.of(Storage).volumes.get(claim.volume)
        if volume is None:
            return present & ~passed, passed
        passed = passed & can_attach(cycle, volume)
    return present & ~passed, None


def _check_unbound(cycle: CycleState, matches: list[_Match]) -> tuple[Mask, Mask]:
    storage, present = cycle.state.of(Storage), cycle.index.present
    passed, no_space = present.copy(), np.zeros_like(present)
    for match in matches:
        passed &= match.allowed
    for match in matches:
        claim, storage_class = match.claim, storage.classes.get(match.claim.storage_class)
        if storage_class is None or storage_class.provisioner in _NO_PROVISIONER:
            passed &= match.found
            continue
        passed &= match.found | reached(cycle.index, storage_class.reach)
        driver = storage.drivers.get(storage_class.provisioner)
        if driver and driver.publishes_capacity and claim.size is not None:
            supply = capacities(cycle, claim.storage_class)
            short = passed & ~match.found & ~supply.nodes_with(supply.at_least(claim.size))
            no_space |= short
            passed &= ~short
    return present & ~passed & ~no_space, no_space


def _matches(cycle: CycleState, pod: Pod, mounted: Mounted) -> list[_Match]:
    """In the order in which claims are provisioned: those with a selected node, then the smallest first."""
    storage = cycle.state.of(Storage)
    matches, undecided = [], []
    for claim in (claim for _, claim in mounted if not claim.bound):
        if match := _decided(cycle, pod, claim):
            matches.append(match)
        else:
            undecided.append(claim)
    taken: dict[str, list[Integers]] = defaultdict(list)
    held: dict[str, Mask] = {}
    for claim in sorted(undecided, key=lambda claim: claim.size or 0):
        if claim.key not in held and (volume := _reserved_for(storage, claim)):
            held[claim.key] = reached(cycle.index, volume.reach)
            matches.append(_Match(claim, held[claim.key], only=volume))
            continue
        supply = free_volumes(cycle, claim.storage_class)
        suitable = supply.accepted(claim.needs, partial(Volume.suits, needs=claim.needs))
        ranks = supply.smallest(suitable & supply.at_least(claim.size or 0), taken[claim.storage_class])
        if claim.key in held:  # mounted twice: where its reserved volume is out of reach, it may have no other
            ranks[~held[claim.key]] = NONE
        taken[claim.storage_class].append(ranks)
        matches.append(_Match(claim, ranks != NONE, picks=(supply, ranks)))
    return matches


def _decided(cycle: CycleState, pod: Pod, claim: Claim) -> _Match | None:
    """A claim with a selected node, or one that an assumed pod has chosen for, leaves no choice."""
    storage, nowhere = cycle.state.of(Storage), np.zeros_like(cycle.index.present)
    if claim.selected_node is not None:
        return _provisioned_for(cycle, pod, claim, claim.selected_node)
    for choice, node in storage.choices.get(claim.key, ()):
        if choice.claim_uid != claim.uid:
            continue
        if not choice.volume:
            return _provisioned_for(cycle, pod, claim, choice.node or node)
        volume = storage.volumes.get(choice.volume)
        if volume and volume.uid == choice.volume_uid and (volume.free or volume.reserved_for(claim)):
            nodes = reached(cycle.index, volume.reach)
            return _Match(claim, nodes, allowed=nodes, only=volume)
        return _Match(claim, nowhere, allowed=False)  # that pod is about to be forgotten
    return None


def _provisioned_for(cycle: CycleState, pod: Pod, claim: Claim, node: str) -> _Match:
    """Another pod can wait until the volume exists. A gang's members cannot, so they go where it will be in reach."""
    entry, storage_class = cycle.state.pods.get(pod.uid), cycle.state.of(Storage).classes.get(claim.storage_class)
    nowhere = np.zeros_like(cycle.index.present)
    if entry and entry.gang and storage_class and any(mode in claim.needs.access_modes for mode in _SHARED_BY_NODES):
        return _Match(claim, nowhere, allowed=same_topology(cycle, node, storage_class.provisioner), selected=node)
    return _Match(claim, nowhere, allowed=named(cycle, [node]))


def _reserved_for(storage: Storage, claim: Claim) -> Volume | None:
    """A volume whose `claimRef` names the claim rules out all others."""
    for volume in filter(None, map(storage.volumes.get, sorted(storage.reserved.get(claim.key, ())))):
        fits = volume.storage_class == claim.storage_class and volume.size >= (claim.size or 0)
        if fits and volume.reserved_for(claim) and volume.can_hold(claim.needs) and not volume.deleting:
            return volume
    return None
