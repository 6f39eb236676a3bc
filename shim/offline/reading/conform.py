"""Checks a parsed object against the shape of its kind, and gives it back as an API server would write it.

A wrong shape is an error. What the server would drop or refuse but can still be understood is a warning.
Fields that scheduling does not read pass unchecked.
"""

import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from shim.model.errors import UserError
from shim.model.quantity import QuantityError, nanos
from shim.model.yaml_tree import Mapping, Mark, Sequence
from shim.offline.reading.shapes import Json, ListOf, MapOf, OneOf, Record, Scalar, Shape
from shim.offline.reading.tree import Source, excerpt
from shim.queues.spelling import likely_meant

LARGEST_INTEGER = 2**63 - 1
_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,18}")
_PERCENT = re.compile(r"[0-9]{1,9}%")
_HOMES = {
    **dict.fromkeys(("requests", "limits"), "under a container's resources"),
    **dict.fromkeys(("nodeAffinity", "podAffinity", "podAntiAffinity"), "under affinity"),
    **dict.fromkeys(("matchLabels", "matchExpressions"), "under a selector"),
    **dict.fromkeys(("labels", "annotations", "namespace"), "under metadata"),
    **dict.fromkeys(("affinity", "nodeSelector", "tolerations", "topologySpreadConstraints"), "in the pod's spec"),
    **dict.fromkeys(("containers", "initContainers", "volumes", "hostNetwork"), "in the pod's spec"),
    **dict.fromkeys(("priorityClassName", "runtimeClassName", "schedulerName"), "in the pod's spec"),
    **dict.fromkeys(("cpu", "memory"), "under a container's resources.requests or resources.limits"),
    "resources": "in a container",
    "replicas": "in the spec of a Deployment, ReplicaSet or StatefulSet",
    "parallelism": "in a Job's spec",
    "taints": "in a Node's spec",
}
"""Where fields belong that a slip of indentation tends to move."""


def conform(value: Mapping, shape: Record, line: int, source: Source) -> tuple[Json, list[str]]:
    """The object, and the faults for which `kubectl apply` would fail."""
    checker = _Checker(source)
    return checker.record(value, shape, Mark(line), ""), checker.faults


class _Checker:
    def __init__(self, source: Source) -> None:
        self._source = source
        self.faults: list[str] = []

    def _fault(self, line: int, cause: str) -> None:
        self._source.warn(line, cause)
        self.faults.append(f"{self._source.name}:{line}: {cause}")

    def record(self, value: Mapping, shape: Record, mark: Mark, path: str) -> Json:
        result: Json = {}
        prefix = f"{path}." if path else ""
        for name, item in value.items():
            if item is None:
                continue
            if name in shape.fields:
                result[name] = self._value(item, shape.fields[name], value.marks[name], prefix + name)
            else:
                result[name] = item
                if advice := _advice(name, shape):
                    self._fault(value.marks[name].line, f"{prefix}{excerpt(name)} is ignored: {advice}")
        for name in shape.required:
            if result.get(name, "") == "":
                typo = likely_meant(name, value.keys() - shape.fields.keys())
                hint = f' (is "{excerpt(typo)}" a misspelling?)' if typo else ""
                raise self._source.error(mark.line, f"{prefix}{name} is missing{hint}")
        return result

    def _value(self, value: Any, shape: Shape, mark: Mark, path: str) -> Any:
        match shape:
            case Scalar():
                return self._scalar(value, shape, mark, path)
            case OneOf():
                word = self._scalar(value, Scalar.TEXT, mark, path)
                if word and word not in shape.words:
                    self._fault(mark.line, f'{path} is "{excerpt(word)}", not one of {", ".join(shape.words)}')
                return word
            case ListOf() if isinstance(value, Sequence):
                return [self._value(item, shape.item, value.marks[i], f"{path}[{i}]") for i, item in enumerate(value)]
            case MapOf() if isinstance(value, Mapping):
                return {
                    key: self._value(item, shape.value, value.marks[key], f"{path}.{excerpt(key)}")
                    for key, item in value.items()
                }
            case Record() if isinstance(value, Mapping):
                return self.record(value, shape, mark, path)
        raise self._mismatch(value, "a list" if isinstance(shape, ListOf) else "a mapping", mark, path)

    def _scalar(self, value: Any, shape: Scalar, mark: Mark, path: str) -> Any:
        if shape is Scalar.ANY:
            return value
        result = None if isinstance(value, Mapping | Sequence) else _coerce(value, shape, mark.written)
        if result is None:
            raise self._mismatch(value, shape.value, mark, path)
        if shape is not Scalar.QUANTITY and value is not None and type(result) is not type(value):
            fix = "put it in quotes" if isinstance(result, str) else "remove the quotes"
            self._fault(mark.line, f"{path}: the API server would refuse {excerpt(mark.written)}; {fix}")
        return result

    def _mismatch(self, value: Any, wanted: str, mark: Mark, path: str) -> UserError:
        names = {Mapping: "a mapping", Sequence: "a list", type(None): "empty"}
        found = names.get(type(value), f'"{excerpt(mark.written)}"')
        return self._source.error(mark.line, f"{path} must be {wanted}, but is {found}")


@lru_cache(maxsize=1024)
def _advice(name: str, shape: Record) -> str | None:
    if name in shape.unread:
        return None
    if name in _HOMES:
        return f"it belongs {_HOMES[name]}"
    meant = likely_meant(name, [*shape.fields, *shape.unread])
    return f"did you mean {meant}?" if meant in shape.fields else None


def _coerce(value: str | float | None, shape: Scalar, written: str) -> object:
    """The scalar in its proper type, or None if it cannot mean one. Null in a map is the zero value, as in Go."""
    match shape:
        case Scalar.TEXT:
            return "" if value is None else written
        case Scalar.FLAG:
            return value if isinstance(value, bool) else {"true": True, "false": False}.get(written.lower())
        case Scalar.QUANTITY:
            return _quantity("0" if value is None else str(value).strip())
        case Scalar.TIME:
            return _time(written)
        case Scalar.COUNT_OR_PERCENT if _PERCENT.fullmatch(written):
            return written
    number = int(value) if isinstance(value, str) and _WHOLE_NUMBER.fullmatch(value) else value
    least = -LARGEST_INTEGER if shape is Scalar.INTEGER else 0
    return number if type(number) is int and least <= number <= LARGEST_INTEGER else None


def _quantity(text: str) -> str | None:
    try:
        return text if nanos(text) >= 0 else None
    except QuantityError:
        return None


def _time(text: str) -> str | None:
    """Also takes the forms in which YAML libraries write a time back, such as `2026-01-31 12:00:00+00:00`."""
    try:
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).isoformat().replace("+00:00", "Z")
    except (ValueError, OverflowError):
        return None
