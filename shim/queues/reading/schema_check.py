"""Validates a document against the schema. Invalid values are reported and removed, so that the rest is checked too."""

from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from shim.queues.properties import PROPERTIES, UNSUPPORTED_PROPERTIES
from shim.queues.reading.document import Place
from shim.queues.reading.findings import Findings, quoted
from shim.queues.reading.schema import FileSpec, Spec

_WANTED = {"list_type": "a list", "dict_type": "a mapping", "model_type": "a mapping", "string_type": "a single value"}


def read_shape(findings: Findings) -> FileSpec:
    data = findings.document.root.plain()
    try:
        return FileSpec.model_validate(data)
    except ValidationError as error:
        problems = error.errors(include_url=False)
    for problem in problems:
        findings.fault(problem["loc"], _explain(problem, findings))
    # Deepest first, so that no parent is removed before its child.
    for place in sorted({_entry(problem["loc"]) for problem in problems}, key=len, reverse=True):
        findings.damaged |= {place, place[:-1]}
        if not place:
            return FileSpec()
        del _value_at(data, place[:-1])[place[-1]]
    return FileSpec.model_validate(data)


def _entry(place: Place) -> Place:
    """The mapping entry that holds a place. Cutting out one item of a list would shift the places of the others."""
    return place[:-1] if place and isinstance(place[-1], int) else place


def _value_at(data: Any, place: Place) -> Any:
    for step in place:
        data = data[step]
    return data


def _explain(problem: ErrorDetails, findings: Findings) -> str:
    place, value = problem["loc"], problem["input"]
    if problem["type"] == "extra_forbidden":
        key, known = str(place[-1]), _keys_at(place[:-1])
        if key in PROPERTIES or key in UNSUPPORTED_PROPERTIES:
            fix = "it belongs under the queue's properties"
        else:
            meant = findings.meant(key, known)
            fix = f"did you mean {meant}?" if meant else f"the keys here are {', '.join(known)}"
        return f"unknown key {quoted(key)} in {_name(place[:-1])}; {fix}"
    found = "a list" if isinstance(value, list) else "a mapping" if isinstance(value, dict) else quoted(str(value))
    if wanted := _WANTED.get(problem["type"]):
        return f"{_name(place)} must be {wanted}, not {found}"
    return f"{_name(place)} {problem['msg'].removeprefix('Value error, ')}, not {found}"


def _name(place: Place) -> str:
    if not place:
        return "the file"
    return f"an entry of {place[-2]}" if isinstance(place[-1], int) else str(place[-1])


def _keys_at(place: Place) -> list[str]:
    model: Any = FileSpec
    for step in place:
        if isinstance(step, str):
            model = model.model_fields[step].annotation
            while not (isinstance(model, type) and issubclass(model, Spec)):
                model = get_args(model)[0]
    return list(model.model_fields)
