"""How a request stands to a queue's guarantee. It decides who gets room that comes free."""

from collections import Counter
from collections.abc import Iterable
from enum import IntEnum
from functools import lru_cache

from shim.cache.pod_info import RESERVED, Status
from shim.cache.quota_usage import QuotaUsage
from shim.model.flavor_keys import resource_of, split_key
from shim.model.quantity import CLASS_RESOURCE, is_extended
from shim.model.sizing import Amounts
from shim.queues.tree import Queue


class Entitlement(IntEnum):
    """The smallest goes first."""

    OWED = 0
    """The whole request lies within the guarantee."""
    BELOW = 1
    """The queue is below its guarantee, but the request goes past it, or is for devices that it does not name."""
    BORROWING = 2


def judged_by(queue: Queue, cost: Amounts) -> list[tuple[str, int]]:
    """The part of a cost that the queue's guarantee names. Where a key with a label counts, the plain key has no say.

    Otherwise a queue could fill its plain guarantee with a model that is promised to others.
    """
    named = [each for each in cost if each[0] in queue.guaranteed]
    if named[1:] and (by_label := _by_label(named)):
        return [(key, size) for key, size in named if key not in by_label or by_label[key] < size]
    return named


def _by_label(amounts: Iterable[tuple[str, int]]) -> dict[str, int]:
    """How much of each resource lies under the keys of one label."""
    if not (keyed := [each for each in amounts if "@" in each[0]]):
        return {}
    sums = Counter[tuple[str, str]]()
    for key, size in keyed:
        sums[split_key(key)[:2]] += size
    return {resource: size for (resource, _), size in reversed(sums.most_common())}


@lru_cache(maxsize=1024)
def _is_device(key: str) -> bool:
    return is_extended(resource_of(key)) or key.startswith(CLASS_RESOURCE)


def entitlement(
    quotas: QuotaUsage, queues: Iterable[Queue], wanted: Amounts, charged: bool = False, without: Iterable[Status] = ()
) -> Entitlement | None:
    """The worst among the queues that guarantee any of it; None if none does. `charged` if their usage includes it.

    A request for devices is judged by those alone: they are what is short, while CPU beside them lies idle.
    """
    worst = None
    for queue in queues:
        if named := judged_by(queue, wanted):
            devices = [each for each in named if _is_device(each[0])]
            room = [
                (queue.guaranteed[r] - quotas.lasting(queue.path, r, without=without) + size * charged, size)
                for r, size in devices or named
            ]
            covers = bool(devices) or not any(_is_device(resource) for resource, _ in wanted)
            if covers and quotas.flavor_keys:  # a part of a gang may be on a model that the guarantee does not name
                parts = _by_label(devices or named).items()
                covers = all(r in queue.guaranteed or size >= dict(wanted)[r] for r, size in parts)
            if covers and all(left >= size for left, size in room):
                worst = worst or Entitlement.OWED
            else:
                its = Entitlement.BELOW if all(left > 0 for left, _ in room) else Entitlement.BORROWING
                worst = max(worst or its, its)
    return worst


def scarce(wanted: Amounts) -> list[str]:
    """The devices of a request, or without any all its resources."""
    resources = [resource for resource, _ in wanted]
    return list(filter(_is_device, resources)) or resources


def is_owed(
    quotas: QuotaUsage, lineage: Iterable[Queue], wanted: Amounts, charged: bool = False, without: Iterable[Status] = ()
) -> bool:
    """By the nearest queue that guarantees any of it. A parent's debts do not cancel a claim on its other children."""
    verdicts = (entitlement(quotas, (queue,), wanted, charged, without) for queue in lineage if queue.guaranteed)
    return next((each for each in verdicts if each is not None), None) is Entitlement.OWED


def is_covered(quotas: QuotaUsage, lineage: Iterable[Queue], wanted: Amounts) -> bool:
    """Is any resource within the nearest guarantee that names it? If none is, the request can reclaim nothing."""
    unnamed = dict(wanted)
    for queue in lineage:
        for key, _ in judged_by(queue, wanted):
            size = unnamed.pop(key, None)
            if (
                size is not None
                and quotas.lasting(queue.path, key, without=(RESERVED,)) + size <= queue.guaranteed[key]
            ):
                return True
    return False


def below_common_ancestor(
    ours: tuple[Queue, ...], theirs: tuple[Queue, ...]
) -> tuple[tuple[Queue, ...], tuple[Queue, ...]]:
    """Both lineages without the queues that they share, whose usage stays as it is when room passes between them."""
    shared = len({queue.path for queue in ours} & {queue.path for queue in theirs})
    return ours[:-shared], theirs[:-shared]
