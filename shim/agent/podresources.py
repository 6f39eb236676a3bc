"""The kubelet's pod-resources API: which CPUs it may hand out, and where its healthy devices are.

Only `GetAllocatableResources` is called. `List` has no pod UIDs and hides init containers, so what pods hold comes
from the state files.
"""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import grpc
from google.protobuf import message

from shim.agent.sources import SourceError, read_bytes, reading
from shim.kube.message_types import message_types

METHOD = "/v1.PodResourcesLister/GetAllocatableResources"
TIMEOUT_SECONDS = 2

_CHANNEL_OPTIONS = (
    ("grpc.default_authority", "localhost"),
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),  # a shared pool would keep backing off from a kubelet that is back
)

# The fields that we read.
_MESSAGES = message_types(
    {
        "NumaNode": [(1, "id", "int64")],
        "Topology": [(1, "nodes", "repeated NumaNode")],
        "Devices": [(1, "resource", "string"), (2, "ids", "repeated string"), (3, "topology", "Topology")],
        "Answer": [(1, "devices", "repeated Devices"), (2, "cpus", "repeated int64")],
    }
)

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
        answer = _MESSAGES["Answer"].FromString(content)
    except message.DecodeError as error:
        raise ValueError("not an answer to GetAllocatableResources") from error
    devices: DeviceNodes = {}
    for entry in answer.devices:  # a device on several NUMA nodes comes once for each
        for device in entry.ids:
            nodes = devices.setdefault(entry.resource, {}).setdefault(device, set())
            nodes.update(node.id for node in entry.topology.nodes)
    return Allocatable(frozenset(answer.cpus), devices)
