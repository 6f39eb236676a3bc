"""YAML as kubectl reads it.

That is YAML 1.1 (`yes`, `off`, `010`), except that dates and `1:30` stay text and `1e3` is a number. PyYAML's
loaders differ on each of these, so only its parser is used.
"""

import math
import re

import yaml

from shim.offline.reading.tree import MERGE, Builder, Mapping, Sequence, Source

_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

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


def parse_yaml(text: str, source: Source) -> Sequence:
    """The documents of the text."""
    builder = Builder(source)
    try:
        for event in yaml.parse(text, _Parser):
            line = event.start_mark.line + 1  # type: ignore[union-attr]
            if isinstance(event, yaml.ScalarEvent):
                typed = event.tag in _TYPED_TAGS if event.tag else not event.style
                builder.scalar(resolve(event.value) if typed else event.value, event.value, line, event.anchor)
            elif isinstance(event, yaml.MappingStartEvent):
                builder.open(Mapping(), line, event.anchor)
            elif isinstance(event, yaml.SequenceStartEvent):
                builder.open(Sequence(), line, event.anchor)
            elif isinstance(event, yaml.CollectionEndEvent):
                builder.close()
            elif isinstance(event, yaml.AliasEvent):
                builder.alias(str(event.anchor), line)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise source.error(line, f"not valid YAML: {_cause(error, text, line)}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(0, text.find(chr(error.character)))) + 1
        raise source.error(line, f"not valid YAML: it holds the control character U+{error.character:04X}") from None
    return builder.documents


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


def _cause(error: yaml.MarkedYAMLError, text: str, line: int) -> str:
    lines = ["", *text.split("\n", line), ""]
    previous, content = lines[min(line, len(lines) - 1) - 1 :][:2]
    if "\t" in content[: len(content) - len(content.lstrip())]:
        return "a tab indents this line; use spaces"
    if "\N{NO-BREAK SPACE}" in previous + content:
        return "this line or the one above has a no-break space; use plain spaces"
    if content.startswith("```"):
        return "remove the ``` lines of Markdown"
    if any(each.lstrip().startswith(("//", "/*")) for each in (lines[1], previous, content)):
        return "comments start with #, not // or /*"
    if "{{" in content:
        return "this looks like a {{ template }}; render it first (helm template)"
    if error.context and error.context_mark and error.context_mark.line + 1 != line:
        return f"{error.problem} ({error.context} that starts on line {error.context_mark.line + 1})"
    return str(error.problem)
