"""An item of a list from the API server. The server takes as long to send pods and nodes as we do to decode them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from shim.model.resources import NODES, PODS
from shim.model.wire import Named
from shim.plugins.registry import new_profile

Raw = bytes | msgspec.Raw


class Listed(msgspec.Struct, gc=False):
    namespace: str
    name: str
    raw: Raw
    value: Any = None
    """What the model has made of it, if it was decoded as it arrived."""


class _Item(msgspec.Struct, gc=False):
    metadata: Named


_decode_item = msgspec.json.Decoder(_Item).decode


def reader_of(kind: str) -> Callable[[Raw], Listed]:
    """By `Resource.key`. No setting changes how a pod or a node is decoded."""
    resource = {PODS.key: PODS, NODES.key: NODES}.get(kind)
    return partial(_decoded, new_profile().kinds[resource].decode) if resource else undecoded


def undecoded(raw: Raw) -> Listed:
    metadata = _decode_item(raw).metadata
    return Listed(metadata.namespace, metadata.name, raw)


def _decoded(decode: Callable[[Raw], Any], raw: Raw) -> Listed:
    try:
        value = decode(raw)
    except (msgspec.DecodeError, ValueError):  # whoever needs the object reports that
        return undecoded(raw)
    namespace, _, name = value.key.rpartition("/")
    return Listed(namespace, name, raw, value)
