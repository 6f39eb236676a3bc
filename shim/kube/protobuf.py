"""Bindings and events in Kubernetes' protobuf encoding, which costs the API server less than JSON does.

The replies to them are protobuf too, and only a refusal is read.
"""

from typing import Any

from google.protobuf.message import DecodeError

from shim.kube.message_types import message_types

PROTOBUF = "application/vnd.kubernetes.protobuf"
MAGIC = b"k8s\0"

# The fields that we write or read. Kubernetes never changes a field's number.
MESSAGES = message_types(
    {
        "TypeMeta": [(1, "apiVersion", "string"), (2, "kind", "string")],
        "Envelope": [(1, "typeMeta", "TypeMeta"), (2, "raw", "bytes")],
        "Entry": [(1, "key", "string"), (2, "value", "string")],
        "ObjectMeta": [(1, "name", "string"), (5, "uid", "string"), (12, "annotations", "repeated Entry")],
        "ObjectReference": [
            (1, "kind", "string"),
            (2, "namespace", "string"),
            (3, "name", "string"),
            (4, "uid", "string"),
            (5, "apiVersion", "string"),
        ],
        "MicroTime": [(1, "seconds", "int64"), (2, "nanos", "int64")],
        "Status": [(3, "message", "bytes"), (4, "reason", "string")],
        "Binding": [(1, "metadata", "ObjectMeta"), (2, "target", "ObjectReference")],
        "Event": [
            (1, "metadata", "ObjectMeta"),
            (2, "eventTime", "MicroTime"),
            (4, "reportingController", "string"),
            (5, "reportingInstance", "string"),
            (6, "action", "string"),
            (7, "reason", "string"),
            (8, "regarding", "ObjectReference"),
            (10, "note", "string"),
            (11, "type", "string"),
        ],
    }
)


def encode(api_version: str, kind: str, **fields: object) -> bytes:
    """A nested message is given as a dict."""
    raw = MESSAGES[kind](**fields).SerializeToString()
    envelope = MESSAGES["Envelope"](typeMeta={"apiVersion": api_version, "kind": kind}, raw=raw)
    return MAGIC + bytes(envelope.SerializeToString())


def status_fields(body: bytes) -> dict[str, Any]:
    """Its reason and message. The message may quote a webhook's reply, in any encoding."""
    try:
        status = MESSAGES["Status"].FromString(MESSAGES["Envelope"].FromString(body.removeprefix(MAGIC)).raw)
    except DecodeError as error:
        raise ValueError("not a Status") from error
    return {"reason": status.reason, "message": status.message.decode(errors="replace")}
