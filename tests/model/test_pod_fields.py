"""The official client's models, which follow a newer release than the sandbox's API server."""

import re

import kubernetes.client

from tests.model.pod_fields import unjudged_fields


def fields_of(kind):
    model = getattr(kubernetes.client, f"V1{kind}")
    return {
        name: "".join(re.findall(r"V1(\w+)", model.openapi_types[key])) for key, name in model.attribute_map.items()
    }


def test_every_pod_field_is_read_or_listed_as_harmless():
    assert unjudged_fields(fields_of) == []


def test_a_new_field_is_found_at_any_depth():
    def with_new_ones(kind):
        return fields_of(kind) | ({"novel": ""} if kind in ("PodSpec", "VolumeMount") else {})

    assert unjudged_fields(with_new_ones) == ["PodSpec.novel", "VolumeMount.novel"]
