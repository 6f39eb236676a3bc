"""The shapes against the official client's models, which are generated from the API's own schema."""

import re

import kubernetes.client
import pytest

from shim.offline.reading.conform import _advice
from shim.offline.reading.kinds import DUMP_NOTES, all_kinds
from shim.offline.reading.shapes import ListOf, Record

BUILT_IN = {kind.name: kind for kind in all_kinds() if not kind.resource.optional and kind.resource != DUMP_NOTES}


def unread_fields(model, shape):
    """Each real field that a shape leaves out, at any depth, with the record that it stands in."""
    for attribute, name in model.attribute_map.items():
        if name not in shape.fields:
            yield name, shape
            continue
        inner = shape.fields[name]
        inner = inner.item if isinstance(inner, ListOf) else inner
        if isinstance(inner, Record) and model.openapi_types[attribute] != "object":  # a marker without fields
            inner_model = re.findall(r"\w*V1\w+", model.openapi_types[attribute])[0]
            yield from unread_fields(getattr(kubernetes.client, inner_model), inner)


@pytest.mark.parametrize("kind", BUILT_IN)
def test_no_real_field_passes_for_a_misspelling(kind):
    fields = list(unread_fields(getattr(kubernetes.client, f"V1{kind}"), BUILT_IN[kind].shape))
    assert fields
    assert [name for name, shape in fields if _advice(name, shape)] == []
