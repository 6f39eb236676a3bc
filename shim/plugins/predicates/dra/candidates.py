"""Which of a node's devices each request could have, before any is chosen."""

from collections.abc import Callable, Mapping

from msgspec import Struct

from shim.model.sizing import Amounts
from shim.plugins.predicates.dra.claims import Request
from shim.plugins.predicates.dra.classes import DeviceClass
from shim.plugins.predicates.dra.selectors import SelectorError, selector
from shim.plugins.predicates.dra.slices import Device, Traits, qualified
from shim.plugins.predicates.dra.stock import Stock

Spend = Callable[[int], None]
"""Is told of work, in tenths of a microsecond, and raises once there has been too much."""


def unmetered(_: int) -> None:
    """For a second look at one node. The filter has paid for its selectors, and a search has a limit of its own."""


class Candidates(Struct, gc=False):
    """Each set of devices is within the one before it."""

    request: Request
    selected: int = 0
    """By the class's selectors and the request's."""
    large_enough: int = 0
    tolerated: int = 0
    count: int = 0
    """How many are needed. 0 if the request cannot be met."""
    consumes: dict[int, Amounts] = {}
    """By place, what it would take of each shared device."""


def candidates(stock: Stock, request: Request, classes: Mapping[str, DeviceClass], spend: Spend) -> Candidates:
    found, of_class = Candidates(request), classes[request.device_class]
    tests = [(f"class {of_class.key}", number, selector(text)) for number, text in enumerate(of_class.selectors)]
    tests += [(f"request {request.name}", number, selector(text)) for number, text in enumerate(request.selectors)]
    spend(len(stock.devices) * (10 + 5 * len(tests)))
    for place, device in enumerate(stock.devices):
        for whose, number, test in tests:
            try:
                if not test.matches(device, spend):
                    break
            except SelectorError as error:
                raise SelectorError(f"{whose}: selector #{number} on device {_name(device)}: {error}") from None
        else:
            _admit(found, stock, place)
    found.count = request.count or (found.large_enough.bit_count() if stock.complete else 0)
    return found


def _admit(found: Candidates, stock: Stock, place: int) -> None:
    device, request = stock.devices[place], found.request
    if what := device.traits.unsupported:
        raise SelectorError(f"device {_name(device)} has {what}, which this scheduler does not support")
    found.selected |= 1 << place
    consumes = _consumption(device.traits, request.capacity)
    if consumes is None:
        return
    if device.traits.shared:
        if not request.admin and any(size > stock.left[place, name] for name, size in consumes):
            return
        found.consumes[place] = consumes
    found.large_enough |= 1 << place
    if all(any(each.tolerates(taint) for each in request.tolerations) for taint in device.traits.taints):
        found.tolerated |= 1 << place


def _consumption(traits: Traits, requests: Amounts) -> Amounts | None:
    """Of every capacity. None if the device lacks one that is requested, or has too little of it."""
    if not (requests or traits.shared):
        return ()
    asked, consumed = {qualified(traits.driver, name): size for name, size in requests}, []
    for capacity in traits.capacity:
        if (size := capacity.consumed(asked.pop(qualified(traits.driver, capacity.name), None))) is None:
            return None
        consumed.append((capacity.name, size))
    return None if asked else tuple(consumed)


def _name(device: Device) -> str:
    return f"{device.pool}/{device.name}"
