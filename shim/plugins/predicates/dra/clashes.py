"""The API server does not stop two claims from naming one device, and another scheduler cannot see what we assume."""

from collections import Counter

from shim.cache.state import State
from shim.plugins.predicates.dra.claims import Choice, Consumer, Result
from shim.plugins.predicates.dra.slices import Pool
from shim.plugins.predicates.dra.state import Devices, Holder
from shim.plugins.predicates.dra.stock import consumed_by


def clash(state: State, choice: Choice) -> str:
    """Why a pod must yield the claim's devices. It need not if others use the claim already."""
    devices = state.of(Devices)
    claim = devices.claims.get(choice.claim.key)
    if claim and any(_has_started(state, each) for each in claim.consumers):
        return ""
    for result in choice.allocation.results:
        if not result.admin and (cause := _cause(devices, choice, result)):
            return f"device {result.pool}/{result.device} {cause}"
    return ""


def _has_started(state: State, consumer: Consumer) -> bool:
    """A pod that is only reserved may yet yield, so its reservation proves nothing."""
    entry = state.pods.get(consumer.uid)
    return consumer.resource != "pods" or bool(entry and entry.pod.node)


def _cause(state: Devices, choice: Choice, result: Result) -> str:
    holders, pool = _holders(state, choice, result.pool, result.device), state.pools.get(result.pool)
    if len(holders) > 1 and any(each.result.consumed is None for each in holders):
        return "was allocated to another claim"
    if pool is None or not (result.consumed or pool.counters):
        return ""
    for device in (each for each in pool.devices if each.name == result.device):
        consumed = consumed_by(holders)
        if any(consumed[each.name] > each.value for each in device.traits.capacity):
            return "has lost its capacity to another claim"
        drawn, limits = _drawn(state, choice, pool), dict(pool.counters)
        if any(drawn[name] > limits[name] for name, _ in device.traits.counters):
            return "has lost its counters to another claim"
    return ""


def _drawn(state: Devices, choice: Choice, pool: Pool) -> Counter[tuple[str, str]]:
    drawn = Counter[tuple[str, str]]()
    for device in pool.devices:
        if device.traits.counters and _holders(state, choice, pool.key, device.name):
            drawn.update(dict(device.traits.counters))
    return drawn


def _holders(state: Devices, choice: Choice, pool: str, device: str) -> list[Holder]:
    """The choice itself, and what the API server shows. What else is only planned will make the same check."""

    def counts(holder: Holder) -> bool:
        claim = state.claims.get(holder.claim)
        if holder.identity == choice.claim.identity:
            return holder.result in choice.allocation.results
        return bool(claim and claim.allocation and holder.result in claim.allocation.results)

    return list(filter(counts, state.holders(pool).get(device, ())))
