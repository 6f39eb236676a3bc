"""What claims cost their queues: one for each device or share that is allocated, but none for admin access."""

from collections import Counter
from collections.abc import Iterable, Mapping

from shim.cache.pod_info import ClaimCharge
from shim.model.quantity import CLASS_RESOURCE
from shim.model.sizing import Amounts
from shim.plugins.predicates.dra.claims import MOST_RESULTS, Allocation, Claim, Request
from shim.plugins.predicates.dra.classes import DeviceClass

Classes = Mapping[str, DeviceClass]


def charged_as(classes: Classes, name: str) -> str:
    """A class's key in a queue."""
    return (name in classes and classes[name].extended_resource) or CLASS_RESOURCE + name


def cost_of(classes: Classes, served: Iterable[Request]) -> Amounts:
    """Of one device for each."""
    return tuple(sorted(Counter(charged_as(classes, each.device_class) for each in served if not each.admin).items()))


def charge_of(classes: Classes, claim: Claim, allocation: Allocation | None) -> ClaimCharge:
    if allocation:
        requests = {each.name: each for each in claim.spec.alternatives()}
        served = filter(None, (requests.get(each.request) for each in allocation.results))
        return ClaimCharge(claim.key, cost_of(classes, served))
    least, most, exact = Counter[str](), Counter[str](), True
    for request in claim.spec.requests:
        ways = {(charged_as(classes, each.device_class), each.count) for each in request if not each.admin}
        if len(keys := {key for key, _ in ways}) == 1:
            least[min(keys)] += min(count or 1 for _, count in ways)
        most.update({key: max(count or MOST_RESULTS for its, count in ways if its == key) for key in keys})
        exact &= len(ways) <= 1 and all(count for _, count in ways)
    return ClaimCharge(claim.key, tuple(sorted(least.items())), None if exact else tuple(sorted(most.items())))
