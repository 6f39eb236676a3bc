"""From the devices that were picked to a claim's `status.allocation`."""

from collections.abc import Iterator, Mapping
from typing import Any
from uuid import NAMESPACE_OID, uuid5

import msgspec

from shim.framework.writes import PreBindError
from shim.model.placement import NODE_NAME_FIELD, NodeTerm
from shim.model.quantity import MEMORY, NANO, spell
from shim.model.selectors import EVERYTHING, Selector
from shim.plugins.predicates.dra.claims import Allocation, Choice, Claim, Result
from shim.plugins.predicates.dra.classes import DeviceClass
from shim.plugins.predicates.dra.search import Pick
from shim.plugins.predicates.dra.slices import Device

Json = dict[str, Any]


def choice_of(claim: Claim, picks: list[tuple[Pick, Device]], node: str) -> Choice:
    results = (Result(it.request.name, each.pool, each.name, it.request.admin, it.consumed) for it, each in picks)
    devices = tuple([device for _, device in picks])
    return Choice(claim, Allocation(tuple(results), _nodes(devices, node)), devices)


def _nodes(devices: tuple[Device, ...], node: str) -> tuple[NodeTerm, ...] | None:
    """Where all of the devices can be used."""
    labels = fields = EVERYTHING
    for device in devices:
        if isinstance(device.reach, str) or device.binding.to_node or len(device.reach or ()) > 1:
            return (NodeTerm(EVERYTHING, Selector.exactly({NODE_NAME_FIELD: node})),)
        for term in device.reach or ():
            labels, fields = labels & term.labels, fields & term.fields
    return (NodeTerm(labels, fields),) if labels.requirements or fields.requirements else None


def allocation_json(choice: Choice, claim: Claim, classes: Mapping[str, DeviceClass], now: str) -> Json:
    """`claim` is the chosen one as the API server has it."""
    pairs = zip(choice.allocation.results, choice.devices or (), strict=True)
    results = [_result(claim, result, device) for result, device in pairs]
    allocation: Json = {"devices": _filled(results=results, config=list(_config(choice, claim, classes)))}
    if choice.allocation.nodes:
        terms = (
            _filled(matchExpressions=_requirements(each.labels), matchFields=_requirements(each.fields))
            for each in choice.allocation.nodes
        )
        allocation["nodeSelector"] = {"nodeSelectorTerms": list(terms)}
    if any("bindingConditions" in each for each in results):
        allocation["allocationTimestamp"] = now
    return allocation


def _result(claim: Claim, result: Result, device: Device) -> Json:
    driver, _, pool = result.pool.partition("/")
    share = f"{claim.uid} {claim.version} {result.request} {result.pool} {result.device}"
    return _filled(
        request=result.request,
        driver=driver,
        pool=pool,
        device=result.device,
        adminAccess=result.admin,
        tolerations=msgspec.to_builtins(claim.spec.request(result.request).tolerations),
        shareID=result.consumed is not None and str(uuid5(NAMESPACE_OID, share)),
        consumedCapacity={name: quantity_text(size) for name, size in result.consumed or ()},
        bindingConditions=device.binding.conditions,
        bindingFailureConditions=device.binding.failure_conditions,
        skipNodeOperations=device.binding.skipped_operations,
    )


def _config(choice: Choice, claim: Claim, classes: Mapping[str, DeviceClass]) -> Iterator[Json]:
    """The classes' entries, then the claim's own, without those for alternatives that lost."""
    chosen = list(map(claim.spec.request, dict.fromkeys(each.request for each in choice.allocation.results)))
    for name in dict.fromkeys(each.device_class for each in chosen):
        if name not in classes:
            raise PreBindError(f"device class {name} was deleted")
        users = [each.name for each in chosen if each.device_class == name]
        for opaque in classes[name].config:
            yield {"source": "FromClass", "requests": users, "opaque": msgspec.json.decode(opaque)}
    for requests, opaque in claim.config:
        if not requests or any(each.is_among(requests) for each in chosen):
            yield _filled(source="FromClaim", requests=requests, opaque=msgspec.json.decode(opaque))


def _requirements(selector: Selector) -> list[Json]:
    return [_filled(key=each.key, operator=each.operator, values=each.values) for each in selector.requirements]


def quantity_text(billionths: int) -> str:
    return f"{billionths}n" if billionths % NANO else spell(MEMORY, billionths // NANO)


def _filled(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value}
