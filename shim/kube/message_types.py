"""Protobuf messages from a table of their fields. Generated code would tie the package to one protobuf release."""

from collections.abc import Mapping, Sequence
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {"string": _Field.TYPE_STRING, "bytes": _Field.TYPE_BYTES, "int64": _Field.TYPE_INT64}


def message_types(messages: Mapping[str, Sequence[tuple[int, str, str]]]) -> dict[str, Any]:
    """A class for each name. A field is its number, name and type, as in `(2, "ids", "repeated string")`."""
    file = descriptor_pb2.FileDescriptorProto(name="messages.proto", syntax="proto3")
    for message, fields in messages.items():
        described = file.message_type.add(name=message)
        for number, name, declared in fields:
            kind = declared.removeprefix("repeated ")
            described.field.add(
                number=number,
                name=name,
                label=_Field.LABEL_OPTIONAL if kind == declared else _Field.LABEL_REPEATED,
                type=_SCALARS.get(kind, _Field.TYPE_MESSAGE),
                type_name=None if kind in _SCALARS else f".{kind}",
            )
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())
