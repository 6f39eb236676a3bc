"""The objects of a cluster, by kind, as the JSON that they came in.

Most of a large cluster is only ever decoded by the model, so an object becomes a dict only when someone asks.
"""

from collections.abc import Iterator
from typing import TypeVar

import msgspec

from shim.offline.reading.kinds import KINDS, Kind, find_kind
from shim.offline.reading.shapes import Json

DEFAULT_NAMESPACE = "default"

Raw = bytes | msgspec.Raw
View = TypeVar("View")


class Inventory:
    def __init__(self, namespace: str = DEFAULT_NAMESPACE) -> None:
        self.namespace = namespace
        """The default namespace of the kubeconfig's context."""
        self.warnings: list[str] = []
        # Kind, then namespace ("" for none), then name. Several kinds are called PodGroup.
        self._objects: dict[Kind, dict[str, dict[str, Raw]]] = {kind: {} for kind in KINDS}

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def add_raw(self, kind: Kind, namespace: str | None, name: str, raw: Raw) -> None:
        self._objects[kind].setdefault(_scope(kind, namespace), {})[name] = raw

    def add(self, body: Json) -> None:
        """Add an object, or replace the one of the same name."""
        metadata = body["metadata"]
        self.add_raw(_kind_of(body), metadata.get("namespace"), metadata["name"], msgspec.json.encode(body))

    def remove(self, body: Json) -> None:
        kind, metadata = _kind_of(body), body["metadata"]
        self._objects[kind].get(_scope(kind, metadata.get("namespace")), {}).pop(metadata["name"], None)

    def get(self, kind: str, name: str, namespace: str = "", api_version: str = "") -> Json | None:
        """A copy: to change the object, `add` it again."""
        known = find_kind(kind, api_version)
        scope = _scope(known, namespace) if known else ""
        raw = self._objects[known].get(scope, {}).get(name) if known else None
        return _parse(known, scope, raw) if known and raw else None

    def names(self, kind: str, namespace: str | None = None) -> list[str]:
        return [name for _, _, objects in self._scopes(kind, namespace) for name in objects]

    def raw(self, kind: str) -> list[Raw]:
        """The JSON of each object. It may lack `kind`, `apiVersion` and `metadata.namespace`."""
        return [raw for _, _, objects in self._scopes(kind, None) for raw in objects.values()]

    def objects(self, kind: str, namespace: str | None = None) -> Iterator[Json]:
        """Copies, each with its `kind`, `apiVersion` and namespace. The inventory may be changed meanwhile."""
        for known, scope, objects in self._scopes(kind, namespace):
            for raw in list(objects.values()):
                yield _parse(known, scope, raw)

    def views(self, kind: str, view: type[View], namespace: str | None = None) -> Iterator[View]:
        """Only the fields that the msgspec type `view` names: the quick way to search many objects."""
        decode = msgspec.json.Decoder(view).decode
        for _, _, objects in self._scopes(kind, namespace):
            yield from map(decode, list(objects.values()))

    def _scopes(self, kind: str, namespace: str | None) -> list[tuple[Kind, str, dict[str, Raw]]]:
        return [
            (known, scope, objects)
            for known, scopes in self._objects.items()
            if known.name == kind
            for scope, objects in scopes.items()
            if namespace in (None, scope)
        ]


def _scope(kind: Kind, namespace: str | None) -> str:
    return (namespace or DEFAULT_NAMESPACE) if kind.namespaced else ""


def _kind_of(body: Json) -> Kind:
    kind = find_kind(body["kind"], body.get("apiVersion", ""))
    if kind is None:
        raise ValueError(f"an inventory holds no {body['kind']}")
    return kind


def _parse(kind: Kind, namespace: str, raw: Raw) -> Json:
    body: Json = {"apiVersion": kind.api_version, "kind": kind.name, **msgspec.json.decode(raw)}
    if namespace:
        body["metadata"]["namespace"] = namespace
    return body
