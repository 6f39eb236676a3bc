"""`shim dump` keeps every field that the decoders read, so a dump is judged as its cluster would be."""

import json
import sys
from functools import cache

import pytest
from msgspec import Struct
from msgspec.structs import replace

from shim.model.membership import MembershipAnnotations
from shim.model.node import TOPOLOGY_ANNOTATION
from shim.model.wire import Wire
from shim.offline.dump import redact
from shim.sandbox.objects import node
from tests.cluster import DECODERS
from tests.evaluating import CASES, read_case
from tests.volumes.rare_fields import RARE

WITHHELD = {"imagePullSecrets", "message"}
"""Private, and no placement depends on them."""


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


def keys_in(value):
    if isinstance(value, dict):
        yield from value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from keys_in(item)


def test_every_field_that_a_decoder_declares_is_in_a_dumped_sample():
    """Fails for a new field until the dump keeps it and a sample has it."""
    modules = [
        module
        for name, module in sys.modules.items()
        if name.startswith(("shim.model.", "shim.plugins.gangs.")) or name.endswith("volumes.objects")
    ]
    versioned = ("shim.model.report", "shim.model.record")  # each is kept whole, in one annotation
    structs = [
        each
        for module in modules
        for name, each in vars(module).items()
        if isinstance(each, type) and issubclass(each, Struct) and each.__module__ not in versioned
        if issubclass(each, Wire | MembershipAnnotations) or name.startswith("_")
    ]
    declared = {field for struct in structs for field in struct.__struct_encode_fields__}
    inside_annotations = {"user", "groups"}
    assert declared - set(keys_in([redact(each) for each in samples()])) == WITHHELD | inside_annotations
