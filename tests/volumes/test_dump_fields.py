"""`shim dump` keeps every field that the decoders read, so a dump is judged as its cluster would be."""

import json
from functools import cache

import pytest
from msgspec.structs import replace

from shim.model.node import TOPOLOGY_ANNOTATION
from shim.offline.redaction import redact
from shim.sandbox.objects import node
from tests.cluster import DECODERS
from tests.evaluating import CASES, read_case
from tests.volumes.rare_fields import RARE


def recordings(folder):
    return [read_case(path) for path in sorted((CASES / folder).glob("*.json.gz"))]


@cache
def samples():
    objects = [*RARE, *(item for case in recordings("parity") for item in case["cluster"]["items"])]
    for case in recordings("kubelet"):
        report = {TOPOLOGY_ANNOTATION: json.dumps(case["topology"])}
        objects.append(node("n1", resources=case["allocatable"], annotations=report))
        objects += [step["add"] | {"apiVersion": "v1", "kind": "Pod"} for step in case["steps"] if "add" in step]
    return [each for each in objects if each["kind"] in DECODERS]


def decoded(body):
    value = DECODERS[body["kind"]](json.dumps(body).encode())
    if body["kind"] != "Pod":
        return value
    return replace(value, pull_secrets=(), condition=value.condition and value.condition[0])


@pytest.mark.parametrize("kind", DECODERS)
def test_an_object_decodes_to_the_same_value_after_a_dump(kind):
    objects = [each for each in samples() if each["kind"] == kind]
    assert objects
    for body in objects:
        assert decoded(redact(body)) == decoded(body)
