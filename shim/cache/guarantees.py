"""How a request stands to a queue's guarantee. It decides who gets room that comes free."""

from collections.abc import Iterable
from enum import IntEnum

from shim.cache.pod_info import Status
from shim.cache.quota_usage import QuotaUsage
from shim.model.quantity import is_extended
from shim.model.sizing import Amounts
from shim.queues.tree import Queue


class Entitlement(IntEnum):
    """The smallest goes first."""

    OWED = 0
    """The whole request lies within the guarantee."""
    BELOW = 1
    """The queue is below its guarantee, but the request goes past it, or is for devices that it does not name."""
    BORROWING = 2


def entitlement(
    quotas: QuotaUsage, queues: Iterable[Queue], wanted: Amounts, charged: bool = False, without: Iterable[Status] = ()
) -> Entitlement | None:
    """The worst among the queues that guarantee any of it; None if none does. `charged` if their usage includes it.

    A request for devices is judged by those alone: they are what is short, while CPU beside them lies idle.
    """
    worst = None
    for queue in queues:
        if named := [(resource, size) for resource, size in wanted if resource in queue.guaranteed]:
            devices = [each for each in named if is_extended(each[0])]
            room = [
                (queue.guaranteed[r] - quotas.lasting(queue.path, r, without=without) + size * charged, size)
                for r, size in devices or named
            ]
            covers = bool(devices) or not any(is_extended(resource) for resource, _ in wanted)
            if covers and all(left >= size for left, size in room):
                worst = worst or Entitlement.OWED
            else:
                its = Entitlement.BELOW if all(left > 0 for left, _ in room) else Entitlement.BORROWING
                worst = max(worst or its, its)
    return worst


def scarce(wanted: Amounts) -> list[str]:
    """The devices of a request, or without any all its resources."""
    resources = [resource for resource, _ in wanted]
    return list(filter(is_extended, resources)) or resources


def is_owed(
    quotas: QuotaUsage, lineage: Iterable[Queue], wanted: Amounts, charged: bool = False, without: Iterable[Status] = ()
) -> bool:
    """By the nearest queue that guarantees any of it. A parent's debts do not cancel a claim on its other children."""
    verdicts = (entitlement(quotas, (queue,), wanted, charged, without) for queue in lineage if queue.guaranteed)
    return next((each for each in verdicts if each is not None), None) is Entitlement.OWED


def below_common_ancestor(
    ours: tuple[Queue, ...], theirs: tuple[Queue, ...]
) -> tuple[tuple[Queue, ...], tuple[Queue, ...]]:
    """Both lineages without the queues that they share, whose usage stays as it is when room passes between them."""
    shared = len({queue.path for queue in ours} & {queue.path for queue in theirs})
    return ours[:-shared], theirs[:-shared]
