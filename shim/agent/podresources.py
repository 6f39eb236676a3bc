"""The kubelet's pod-resources API: which CPUs it may hand out, and where its healthy devices are.

Only `GetAllocatableResources` is called. `List` has no pod UIDs and hides init containers, so what pods hold comes
from the state files.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory

from shim.agent.sources import SourceError, read_bytes, reading

METHOD = "/v1.PodResourcesLister/GetAllocatableResources"
TIMEOUT_SECONDS = 2

_CHANNEL_OPTIONS = (
    ("grpc.default_authority", "localhost"),
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),  # a shared pool would keep backing off from a kubelet that is back
)

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {"string": _Field.TYPE_STRING, "int64": _Field.TYPE_INT64}
# The fields that we read, as (number, name, type, repeated). Described here, so that no generated code ties the
# package to one protobuf release.
_MESSAGES = {
    "NumaNode": [(1, "id", "int64", False)],
    "Topology": [(1, "nodes", "NumaNode", True)],
    "Devices": [(1, "resource", "string", False), (2, "ids", "string", True), (3, "topology", "Topology", False)],
    "Answer": [(1, "devices", "Devices", True), (2, "cpus", "int64", True)],
}

DeviceNodes = dict[str, dict[str, set[int]]]
"""Resource, then device id, to the device's NUMA nodes."""


@dataclass(frozen=True, slots=True)
class Allocatable:
    cpus: frozenset[int]
    """Every unreserved CPU, assigned or not. Empty unless the CPU policy is static."""
    devices: DeviceNodes


def ask_kubelet(socket: Path) -> Allocatable:
    """A connection for each call is cheap on a Unix socket, and a restart of the kubelet needs no handling."""
    try:
        with grpc.insecure_channel(f"unix:{quote(str(socket))}", _CHANNEL_OPTIONS) as channel:
            call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(METHOD)
            answer = call(b"", timeout=TIMEOUT_SECONDS)
    except grpc.RpcError as error:
        raise SourceError(f"no answer from the kubelet at {socket}: {error.code().name}: {error.details()}") from error
    with reading(socket):
        return _decode(answer)


def read_recorded(path: Path) -> Allocatable:
    with reading(path):
        return _decode(read_bytes(path))


def _decode(content: bytes) -> Allocatable:
    try:
        answer = _answer_class().FromString(content)
    except message.DecodeError as error:
        raise ValueError("not an answer to GetAllocatableResources") from error
    devices: DeviceNodes = {}
    for entry in answer.devices:  # a device on several NUMA nodes comes once for each
        for device in entry.ids:
            nodes = devices.setdefault(entry.resource, {}).setdefault(device, set())
            nodes.update(node.id for node in entry.topology.nodes)
    return Allocatable(frozenset(answer.cpus), devices)


@cache
def _answer_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="podresources.proto", syntax="proto3")
    for message_name, fields in _MESSAGES.items():
        described = file.message_type.add(name=message_name)
        for number, name, kind, repeated in fields:
            described.field.add(
                number=number,
                name=name,
                label=_Field.LABEL_REPEATED if repeated else _Field.LABEL_OPTIONAL,
                type=_SCALARS.get(kind, _Field.TYPE_MESSAGE),
                type_name=None if kind in _SCALARS else f".{kind}",
            )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Answer"))
