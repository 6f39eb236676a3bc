"""What the gang APIs have in common: a PodGroup object that pods name, or a size that each pod states."""

from collections.abc import Callable
from typing import ClassVar, TypeVar

from msgspec import Raw, Struct, ValidationError
from msgspec.json import decode
from msgspec.structs import replace

from shim.cache.listers import Listers
from shim.cache.pod_info import GangKey
from shim.cache.state import State
from shim.framework.gang import Disruption, Gang, TopologyRequest
from shim.framework.interface import GangSource
from shim.model.quantity import Quantity, QuantityError, amount
from shim.model.resources import Resource
from shim.model.rights import Right, rights_to
from shim.model.sizing import Amounts
from shim.model.task_groups import MAX_MEMBERS
from shim.model.wire import Decoder, Named, Wire

W = TypeVar("W")
_LONGEST_FAULT = 200


class PodGroup(Struct, frozen=True, gc=False):
    """Of any API. Most fields are those of `Gang`."""

    key: str
    uid: str
    fault: str = ""
    size: int = 0
    """0 if it is no gang."""
    by_role: tuple[tuple[str, int], ...] = ()
    min_resources: Amounts = ()
    timeout: int | None = None
    disruption: Disruption = Disruption.ABOVE_MINIMUM
    queue: str = ""
    preempts: bool = True
    topology: TopologyRequest | None = None
    admitted: bool = True
    """False while its controller waits for a scheduler's word before it creates pods."""


class FieldError(ValueError):
    """Its text names a field, and what is wrong with it."""


class _Identified(Wire):
    metadata: Named


def group_decoder(wire: type[W], read: Callable[[W, PodGroup], PodGroup], without: str) -> Decoder:
    """A malformed group is kept with its fault, so that its pods can say why they wait."""

    def decode_group(raw: bytes | Raw) -> PodGroup:
        metadata = decode(raw, type=_Identified).metadata
        group = PodGroup(metadata.key, metadata.uid)
        try:
            return read(decode(raw, type=wire), group)
        except (FieldError, ValidationError) as error:
            problem, _, path = str(error).partition(" - at `$.")
            return replace(group, fault=(f"{path.rstrip('`')}: {problem}" if path else problem)[:_LONGEST_FAULT])

    return Decoder(decode_group, wire, without)


def member_count(field: str, count: int | None, least: int = 0) -> int:
    if count is None:
        raise FieldError(f"{field} is missing")
    if not least <= count <= MAX_MEMBERS:
        raise FieldError(f"{field} is {count}, and must be from {least} to {MAX_MEMBERS}")
    return count


def min_resources(given: dict[str, Quantity] | None) -> Amounts:
    """Some controllers add them up as a ResourceQuota would, with keys such as `limits.cpu` and `count/pods`."""
    sizes = {}
    for key, quantity in (given or {}).items():
        if not key.startswith(("limits.", "count/")):
            name = key.removeprefix("requests.")
            try:
                sizes[name] = amount(name, quantity)
            except QuantityError as error:
                raise FieldError(f"spec.minResources.{key}: {error}") from None
    return tuple(sorted(sizes.items()))


class PodGroupSource(GangSource):
    """An API whose pods name a PodGroup in their namespace."""

    kind: ClassVar[Resource]

    def rights(self) -> list[Right]:
        return rights_to("get", self.kind) + rights_to("patch", self.kind, "status")

    def group(self, listers: Listers, namespace: str, name: str) -> PodGroup | None:
        group: PodGroup | None = listers.get(self.kind, f"{namespace}/{name}")
        return group

    def declaration(self, listers: Listers, key: GangKey) -> PodGroup | None:
        return self.group(listers, key.namespace, key.name)

    def read(self, state: State, gang: Gang) -> Gang:
        group = self.declaration(state.listers, gang.key)
        if group is None:
            return replace(gang, fault=f"{self.name} {gang.key} does not exist")
        if group.fault:
            return replace(gang, fault=f"{self.name} {gang.key}: {group.fault}")
        return replace(
            gang.with_roles(group.size, dict(group.by_role), self.role_of),
            min_resources=group.min_resources,
            timeout=group.timeout,
            disruption=group.disruption,
            topology=group.topology,
        )


def sized_by(annotation: str, gang: Gang) -> Gang:
    """With the minimum on which its pods agree in that annotation."""
    staying = [entry for entry in gang.members if not entry.leaving] or gang.members
    pods = {entry.pod.annotations.get(annotation, "").strip(): entry.pod.name for entry in reversed(staying)}
    for text, name in pods.items():
        if not text:
            return replace(gang, fault=f"pod {name} lacks the annotation {annotation}")
        if not (text.isascii() and text.isdigit() and len(text) < 10 and 1 <= int(text) <= MAX_MEMBERS):
            wanted = f"a whole number from 1 to {MAX_MEMBERS}"
            return replace(gang, fault=f"the annotation {annotation} of pod {name} is {text[:40]!r}, not {wanted}")
    sizes = {int(text): name for text, name in pods.items()}
    if len(sizes) > 1:
        stated = " and ".join(f"{size} on pod {sizes[size]}" for size in (min(sizes), max(sizes)))
        return replace(gang, fault=f"the annotation {annotation} is {stated}")
    return replace(gang, minimum={"": min(sizes)} if sizes else {})
