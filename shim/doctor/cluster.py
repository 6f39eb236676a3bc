"""What the checks may ask of a cluster, and the answers that a saved one gives."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import TypeVar

import msgspec

from shim.doctor.findings import UncheckedError
from shim.framework.profile import Profile
from shim.model.pod import Pod
from shim.model.resources import PODS, Resource
from shim.model.rights import Right
from shim.model.wire import Wire, seconds
from shim.offline.cluster_objects import Inventory, Raw
from shim.offline.reading.kinds import known_kinds
from shim.offline.reading.shapes import Json
from shim.plugins.registry import new_profile

View = TypeVar("View")

UNBOUND_PODS = replace(PODS, field_selector=f"{PODS.field_selector},spec.nodeName=")


class Cluster(ABC):
    """Whatever it cannot answer raises UncheckedError."""

    is_live: bool
    now: float

    @abstractmethod
    async def raw(self, resource: Resource) -> Sequence[Raw]:
        """The objects in the resource's namespace. Its field selector only saves work: more may come."""

    @abstractmethod
    async def get(self, resource: Resource, name: str) -> Json | None: ...

    @abstractmethod
    async def serves(self, resource: Resource) -> bool: ...

    @abstractmethod
    async def allows(self, namespace: str, account: str, right: Right) -> bool: ...

    async def unbound_pods(self) -> list[Pod]:
        return list(decodable_pods(new_profile(), await self.raw(UNBOUND_PODS)))

    async def views(self, resource: Resource, view: type[View]) -> list[View]:
        return list(map(msgspec.json.Decoder(view).decode, await self.raw(resource)))

    async def objects(self, resource: Resource) -> list[Json]:
        return await self.views(resource, Json)

    async def find(self, resource: Resource, name: str) -> Json | None:
        """By a list, which is all that the dry run's role allows."""
        found = await self.objects(replace(resource, field_selector=f"metadata.name={name}"))
        return next((each for each in found if each["metadata"]["name"] == name), None)


class _Created(Wire):
    creation_timestamp: datetime | None = None


class _Dated(Wire):
    metadata: _Created


class SavedCluster(Cluster):
    is_live = False

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        # A file need not say when it was made, and its pods have not waited since.
        self.now = max((seconds(pod.metadata.creation_timestamp) for pod in inventory.views("Pod", _Dated)), default=0)

    async def raw(self, resource: Resource) -> Sequence[Raw]:
        if resource.key not in known_kinds() or self._inventory.lacks(resource.key):
            raise not_in_a_file(f"the cluster's {resource.plural}")
        return self._inventory.raw(resource.key, resource.namespace or None)

    async def get(self, resource: Resource, name: str) -> Json | None:
        return await self.find(resource, name)

    async def serves(self, resource: Resource) -> bool:
        raise not_in_a_file("which kinds the cluster serves")

    async def allows(self, namespace: str, account: str, right: Right) -> bool:
        raise not_in_a_file("what an account may do")


def decodable_pods(profile: Profile, items: Iterable[Raw]) -> Iterator[Pod]:
    """One tenant's pod must not spoil a check."""
    for raw in items:
        with suppress(msgspec.DecodeError, ValueError):
            yield profile.decode_pod(raw)


def not_in_a_file(what: str) -> UncheckedError:
    return UncheckedError(f"the file does not show {what}")
