"""YAML as kubectl reads it.

That is YAML 1.1 (`yes`, `off`, `010`), except that dates and `1:30` stay text and `1e3` is a number. PyYAML's
loaders differ on each of these.
"""

import math
import re

import yaml

from shim.model.yaml_tree import MERGE, Dialect

_WORDS: dict[str, object] = {
    spelling: value
    for value, words in ((True, "y yes on true"), (False, "n no off false"), (None, "~ null"), (MERGE, "<<"))
    for word in words.split()
    for spelling in (word, word.capitalize(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|(?P<octal>0[0-7]*)|[1-9][0-9]*)")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_LONGEST_NUMBER = 64
_TYPED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null", "merge")}


def resolve(plain: str) -> object:
    """The value of a scalar that has no quotes."""
    if plain in _WORDS:
        return _WORDS[plain]
    if plain[0] not in "+-.0123456789" or len(plain) > _LONGEST_NUMBER:
        return plain
    digits = plain.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        return int(digits, 8 if match["octal"] else 0)
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return plain


def _resolve_scalar(scalar: yaml.ScalarEvent) -> object:
    is_typed = scalar.tag in _TYPED_TAGS if scalar.tag else not scalar.style
    return resolve(scalar.value) if is_typed else scalar.value


KUBECTL = Dialect(_resolve_scalar, merge_overrides=True, anchors_span_documents=False, drops_null_items=False)
