"""Places several pods whole or not at all. Each try is made on a fork, so undoing it is dropping the fork."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial, reduce
from operator import or_

import numpy as np
from msgspec import Struct

from shim.cache.pod_info import PodInfo, summed, total_demand
from shim.cache.state import State
from shim.framework.cycle import CycleState
from shim.framework.domains import ANYWHERE, Domain, DomainRequest
from shim.framework.evaluator import NodeEvaluator
from shim.framework.flavors import PodFlavor
from shim.framework.interface import DomainSource
from shim.framework.node_attributes import Mask
from shim.model.quantity import CPU, MEMORY, is_extended
from shim.model.sizing import Amounts
from shim.planner.allocator import allocate

Allocate = Callable[[State, PodInfo, Mask | None], PodInfo | None]
"""Finds a node for one pod, perhaps within a mask, and charges the pod to the state."""


class AllocationRequest(Struct, frozen=True):
    """Pods that are placed together: a gang, or one pod."""

    members: tuple[PodInfo, ...]
    """In order of preference, where there are more than are needed."""
    needs: Mapping[str, int]
    """How many must be placed of each task group."""
    groups: Mapping[str, str] = {}
    """By UID, each member's key in `needs`, unless that is the empty one."""
    completes_gang: bool = False
    """The rest of their gang is placed already."""
    may_evict: bool = True
    may_displace: bool = True
    """False if it should rather reserve a later start than take that of a junior of its own priority."""
    in_doubt: tuple[str, ...] = ()
    """The vacancies that other gangs may be about to give up."""
    flavors: Mapping[str, PodFlavor] = {}
    """By UID, once a flavor is assigned to each member. It then goes only to those nodes."""
    within: Mask | None = None
    """The only nodes to try."""

    @classmethod
    def of(cls, entry: PodInfo, may_evict: bool = True) -> "AllocationRequest":
        return cls((entry,), {"": 1}, may_evict=may_evict)

    def group_of(self, entry: PodInfo) -> str:
        return self.groups.get(entry.pod.uid, "")

    def split(self) -> tuple[list[PodInfo], list[PodInfo]]:
        """Those that are needed, and those that can stand in for them."""
        needs, first, spare = Counter(self.needs), list[PodInfo](), list[PodInfo]()
        for member in self.members:
            needs[self.group_of(member)] -= 1
            (first if needs[self.group_of(member)] >= 0 else spare).append(member)
        return first, spare

    @property
    def requests(self) -> Amounts:
        """What they cost their queues. The keys with a node label are known only once flavors are assigned."""
        return summed(each.cost for each in self.flavors.values()) if self.flavors else total_demand(self.split()[0])

    @property
    def nodes(self) -> Mask | bool:
        """Those of its flavors, if any are assigned."""
        return reduce(or_, (each.nodes for each in self.flavors.values())) if self.flavors else True

    @property
    def leader(self) -> PodInfo:
        return min(self.members, key=lambda member: member.rank)


class Assignment(Struct):
    state: State
    placed: list[PodInfo]
    failed_pod: PodInfo | None = None
    """The first pod that found no node, if the whole did not fit."""
    domain: Domain = ANYWHERE
    """In which it was tried."""


def assign(
    evaluator: NodeEvaluator, state: State, request: AllocationRequest, evicting: Allocate | None = None
) -> Assignment:
    """The first assignment that is whole, or else the one that came closest. `evicting` may make room for a pod."""
    ways: list[Allocate] = [evicting or partial(allocate, evaluator)]
    first, spare = request.split()
    order = [*sorted(first, key=difficulty(evaluator, state, first)), *spare] if first[1:] else [*first, *spare]
    if not evicting and len({member.pod.signature.requests for member in first}) > 1:
        ways.append(partial(allocate, evaluator, binpack=True))  # spread out, the large ones can leave only small gaps
    closest = None
    for domain in domains(evaluator, state, request, bool(evicting)):
        for way in ways:
            tried = _fill(evaluator, state.fork(), request, order, way, domain)
            if tried.failed_pod is None:
                return tried
            closest = tried if closest is None or len(tried.placed) > len(closest.placed) else closest
    return closest or Assignment(state, [], order[0])


def _fill(
    evaluator: NodeEvaluator,
    state: State,
    request: AllocationRequest,
    order: list[PodInfo],
    place: Allocate,
    domain: Domain,
) -> Assignment:
    needs, placed, signature = Counter(request.needs), list[PodInfo](), partial(evaluator.profile.signature, state)
    slack = Counter(map(request.group_of, order))
    slack.subtract(needs)
    # A filter that reads other nodes may pass a member only once another is placed. Those get further rounds.
    rounds = len(order) > 1 and any(evaluator.constraining(state, each.pod) for each in one_of_each(order))
    while True:
        failed, before = list[PodInfo](), len(placed)
        for member in order:
            group, pod = request.group_of(member), member.pod
            if needs[group] <= 0:
                continue
            within = domain.nodes.get(pod.uid)
            last = failed[-1].pod if failed else None
            like_last = last and domain.nodes.get(last.uid) is within and signature(last) == signature(pod)
            if assumed := None if like_last else place(state, member, within):
                placed.append(assumed)
                needs[group] -= 1
                continue
            failed.append(member)
            slack[group] -= 1
            if slack[group] < 0 and not rounds:
                break
        if not +needs:
            return Assignment(state, placed, None, domain)
        if not rounds or len(placed) == before:
            return Assignment(state, placed, failed[0], domain)
        order = failed


def one_of_each(members: Iterable[PodInfo]) -> list[PodInfo]:
    """One member of each `kind_of`."""
    return list({kind_of(member): member for member in members}.values())


def least_requests(members: Iterable[PodInfo]) -> Amounts:
    """What each of them asks for at least."""
    sizes = [dict(each.pod.signature.requests) for each in members]
    return tuple((resource, least) for resource in sizes[0] if (least := min(each.get(resource, 0) for each in sizes)))


def kind_of(member: PodInfo) -> Hashable:
    """Its PodSignature, and what its claims cost."""
    return (member.pod.signature, member.demand) if member.claims else member.pod.signature


def difficulty(evaluator: NodeEvaluator, state: State, members: list[PodInfo]) -> Callable[[PodInfo], tuple[int, ...]]:
    """Those with the fewest nodes to choose from go first, then the largest."""
    keys = {
        pod.signature: (
            int(np.count_nonzero(evaluator.suitable(state, pod))),
            -sum(size for resource, size in pod.signature.requests if is_extended(resource)),
            -pod.signature.request(CPU),
            -pod.signature.request(MEMORY),
        )
        for pod in (member.pod for member in one_of_each(members))
    }
    return lambda member: keys[member.pod.signature]


def domains(evaluator: NodeEvaluator, state: State, request: AllocationRequest, preempting: bool) -> Iterator[Domain]:
    """Each of the first source's domains, narrowed to each of the second's, and so on. All within the flavors."""
    flavors = Domain({uid: flavor.nodes for uid, flavor in request.flavors.items()})
    if request.within is not None:
        flavors &= Domain({member.pod.uid: request.within for member in request.members})
    sources = evaluator.profile.domain_sources if request.members[0].gang else ()
    return _narrowed(evaluator.cycle(state), DomainRequest(*request.split(), preempting, flavors), sources)


def _narrowed(cycle: CycleState, request: DomainRequest, sources: Sequence[DomainSource]) -> Iterator[Domain]:
    if not sources:
        yield request.within
        return
    for domain in sources[0](cycle, request):
        yield from _narrowed(cycle, request._replace(within=request.within & domain), sources[1:])
