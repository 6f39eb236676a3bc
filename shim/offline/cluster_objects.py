"""The objects of a cluster, as the JSON that they came in. A kind is named as `Kind.name` or `Kind.group`.

Most of a large cluster is only ever decoded by the model, so an object becomes a dict only when someone asks.
"""

import time
from collections.abc import Iterable, Iterator
from copy import deepcopy
from typing import TypeVar

import msgspec

from shim.model.wire import Named
from shim.offline.reading.kinds import Kind, find_kind, known_kinds
from shim.offline.reading.shapes import Json
from shim.queues.configmaps import CONFIG_MAPS

DEFAULT_NAMESPACE = "default"

Raw = bytes | msgspec.Raw
View = TypeVar("View")


class _Item(msgspec.Struct, gc=False):
    metadata: Named


_decode_item = msgspec.json.Decoder(_Item).decode


class Gap(msgspec.Struct, frozen=True):
    """Objects that could not be read."""

    kind: str
    cause: str
    consequence: str


class Inventory:
    def __init__(self, namespace: str = DEFAULT_NAMESPACE, config_maps: tuple[str, ...] = CONFIG_MAPS) -> None:
        self.config_maps = config_maps
        """The names of the ConfigMaps that are read."""
        self.is_read = True
        """False where there was no cluster to read."""
        self.has_all_waiting_pods = True
        """False where those of other namespaces were left unread, to answer sooner."""
        self.namespace = namespace
        """The default namespace of the kubeconfig's context."""
        self.taken = time.time()
        """When the cluster was read. Only against that time can a terminating pod be overdue."""
        self.warnings: list[str] = []
        self.missing: list[Gap] = []
        self.unplanned: list[str] = []
        """The objects in `-f` that hold a pod's template, but whose controller is unknown."""
        self.released: dict[tuple[str, str], Json] = {}
        """By namespace and name, the ResourceClaims of the pods that were taken off, as they were before."""
        self._warned: set[str] = set()
        # By group and kind, then namespace ("" for none), then name.
        self._objects: dict[Kind, dict[str, dict[str, Raw]]] = {kind: {} for kind in known_kinds().values()}

    def copy(self) -> "Inventory":
        kept = (*self._objects, *(raw for kind in self._objects for raw in self.raw(kind.name)))
        return deepcopy(self, {id(each): each for each in kept})  # kinds and objects never change

    def warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self.warnings.append(message)

    def lacks(self, kind: str) -> bool:
        known = known_kinds().get(kind)
        return any(gap.kind in (kind, known and known.name) for gap in self.missing)

    def add_raw(self, kind: str, namespace: str | None, name: str, raw: Raw) -> None:
        self._objects[known_kinds()[kind]].setdefault(_scope(kind, namespace), {})[name] = raw

    def add_listed(self, kind: str, items: Iterable[Raw]) -> None:
        for raw in items:
            metadata = metadata_of(raw)
            self.add_raw(kind, metadata.namespace, metadata.name, raw)

    def add(self, body: Json) -> None:
        """Add an object, or replace the one of the same name."""
        metadata = body["metadata"]
        self.add_raw(kind_of(body).name, metadata.get("namespace"), metadata["name"], msgspec.json.encode(body))

    def remove(self, body: Json) -> None:
        kind, metadata = kind_of(body).name, body["metadata"]
        self._objects[known_kinds()[kind]].get(_scope(kind, metadata.get("namespace")), {}).pop(metadata["name"], None)

    def get(self, kind: str, name: str, namespace: str | None = None) -> Json | None:
        """A copy: to change the object, `add` it again."""
        scope = _scope(kind, namespace)
        raw = self._objects[known_kinds()[kind]].get(scope, {}).get(name)
        return None if raw is None else _parse(kind, scope, raw)

    def names(self, kind: str, namespace: str | None = None) -> list[str]:
        return [name for _, objects in self._scopes(kind, namespace) for name in objects]

    def raw(self, kind: str, namespace: str | None = None) -> list[Raw]:
        """The JSON of each object. It may lack `kind`, `apiVersion` and `metadata.namespace`."""
        return [raw for _, objects in self._scopes(kind, namespace) for raw in objects.values()]

    def objects(self, kind: str, namespace: str | None = None) -> Iterator[Json]:
        """Copies, each with its `kind`, `apiVersion` and namespace. The inventory may be changed meanwhile."""
        for scope, objects in self._scopes(kind, namespace):
            for raw in list(objects.values()):
                yield _parse(kind, scope, raw)

    def views(self, kind: str, view: type[View], namespace: str | None = None) -> Iterator[View]:
        """Only the fields that the msgspec type `view` names: the quick way to search many objects."""
        return map(msgspec.json.Decoder(view).decode, self.raw(kind, namespace))

    def _scopes(self, kind: str, namespace: str | None) -> list[tuple[str, dict[str, Raw]]]:
        scopes = self._objects[known_kinds()[kind]]
        return list(scopes.items()) if namespace is None else [(namespace, scopes.get(namespace, {}))]


def metadata_of(raw: Raw) -> Named:
    return _decode_item(raw).metadata


def kind_of(body: Json) -> Kind:
    kind = find_kind(body["kind"], body.get("apiVersion", ""))
    assert kind, "only kinds that are read reach an inventory"
    return kind


def _scope(kind: str, namespace: str | None) -> str:
    return (namespace or DEFAULT_NAMESPACE) if known_kinds()[kind].resource.namespaced else ""


def _parse(kind: str, namespace: str, raw: Raw) -> Json:
    resource = known_kinds()[kind].resource
    body: Json = {"apiVersion": resource.api_version, "kind": resource.kind, **msgspec.json.decode(raw)}
    if namespace:
        body["metadata"]["namespace"] = namespace
    return body
