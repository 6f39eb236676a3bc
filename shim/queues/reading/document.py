"""YAML as YuniKorn reads it. Scalars stay text, so that a queue named `on` or a group named `010` is what it says."""

from collections.abc import Iterator

import yaml

from shim.model.yaml_tree import MERGE, Dialect, Document, DocumentError, read_yaml

MAX_BYTES = 4 * 2**20

Place = tuple[str | int, ...]
"""The keys and indexes that lead to a value."""


def _resolve(scalar: yaml.ScalarEvent) -> object:
    if scalar.value in ("", "~", "null", "Null", "NULL") and not scalar.style and scalar.tag != "tag:yaml.org,2002:str":
        return None
    return MERGE if scalar.value == "<<" else scalar.value


_YUNIKORN = Dialect(
    _resolve, merge_overrides=False, anchors_span_documents=True, drops_null_items=True, max_values=300_000
)


def read_documents(text: str) -> Iterator[Document]:
    if len(text.encode(errors="replace")) > MAX_BYTES:
        raise DocumentError(1, f"the file is larger than the limit of {MAX_BYTES // 2**20} MiB")
    yield from read_yaml(text, _YUNIKORN)
