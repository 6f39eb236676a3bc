"""The CEL environment of device selectors, with Kubernetes' own functions.

The library carries only plain values, so a quantity is the bytes `q` and its billionths, and a version is `v` and its
text. No attribute can be bytes. An exception in a function becomes a CEL error, which `&&` and `||` may absorb.
"""

import re
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import islice, pairwise, product
from typing import Any

import re2
from cel_expr_python import cel

from shim.model.quantity import NANO, QuantityError, nanos
from shim.plugins.predicates.dra.slices import Attribute, Device, Flag, Version, qualified

_EXTENSIONS = ("bindings", "optional", "strings", "lists", "sets", "two-var-comprehensions")
_NUMBER, _WORD = "(?:0|[1-9][0-9]*)", "(?:0|[1-9][0-9]*|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_SEMVER = re.compile(rf"({_NUMBER}(?:\.{_NUMBER}){{2}}(?:-{_WORD}(?:\.{_WORD})*)?)(?:\+[0-9A-Za-z.-]+)?")
_REGEX = re2.Options()
_REGEX.log_errors, _REGEX.max_mem = False, 256 * 1024  # by default, `\pL{400}` is compiled for half a second
_LONGEST_PATTERN = 1024
_MOST_WORK = 1_000_000


class CelError(Exception):
    """An expression does not compile, or gives no truth value."""


@dataclass
class Meter:
    """The work that regular expressions do in one evaluation, in tenths of a microsecond. No estimate foresees it."""

    work: int = 0
    patterns: set[str] = field(default_factory=set)

    def add(self, work: int) -> None:
        self.work += work
        if self.work > _MOST_WORK:
            raise ValueError("its regular expressions take too long")


_meter: ContextVar[Meter] = ContextVar("meter")


def compile_expression(text: str) -> Callable[[Device, Meter], bool]:
    def evaluate(device: Device, meter: Meter) -> bool:
        _meter.set(meter)
        try:
            result = program.eval(data={"device": _device(device)})
            value = result.value()
            meter.add(0)  # `||` must not absorb this error
        except (RuntimeError, ValueError) as error:
            raise CelError(_cause(error)) from None
        if isinstance(value, bool):
            return value
        raise CelError(_cause(value) if result.type() == cel.Type.ERROR else "the result is not true or false")

    try:
        program = _environment().compile(text, disable_check=True)  # the checker refuses `1 < 1.5`
    except RuntimeError as error:
        raise CelError(_cause(error)) from None
    return evaluate


def _cause(error: object) -> str:
    return re.sub(r"^(?:[A-Z_]+: )+| \[[A-Z_]+\]$", "", str(error).partition("\n")[0])[:200]


def _device(device: Device) -> dict[str, object]:
    traits = device.traits
    attributes: dict[str, dict[str, object]] = {}
    capacity: dict[str, dict[str, object]] = {}
    for full_name, value in zip(traits.attributes, device.values, strict=True):
        domain, _, name = full_name.partition("/")
        attributes.setdefault(domain, {})[name] = _plain(value)
    for each in traits.capacity:
        domain, _, name = qualified(traits.driver, each.name).partition("/")
        capacity.setdefault(domain, {})[name] = _quantity(each.value)
    shared = traits.shared
    return {"driver": traits.driver, "attributes": attributes, "capacity": capacity, "allowMultipleAllocations": shared}


def _plain(value: Attribute) -> object:
    if isinstance(value, Flag):
        return value.value
    if isinstance(value, Version):
        return b"v" + value.text.partition("+")[0].encode()
    return list(map(_plain, value)) if isinstance(value, tuple) else value


def _quantity(billionths: int) -> bytes:
    return b"q%d" % billionths


def _billionths(value: bytes | int) -> int:
    if isinstance(value, int):
        return value * NANO
    if value[:1] != b"q":
        raise ValueError("not a quantity")
    return int(value[1:])


def _is_quantity(text: str) -> bool:
    try:
        nanos(text)
    except QuantityError:
        return False
    return text == text.strip()


def _is_integer(value: bytes) -> bool:
    whole, fraction = divmod(_billionths(value), NANO)
    return not fraction and -(2**63) <= whole < 2**63


def _as_integer(value: bytes) -> int:
    if not _is_integer(value):
        raise ValueError("cannot convert value to integer")
    return _billionths(value) // NANO


def _parse_semver(text: str, normalize: bool = False) -> re.Match[str] | None:
    if normalize and (loose := re.fullmatch(r"v?([0-9]+)(?:\.([0-9]+)(?:\.([0-9]+)(.*))?)?", text)):
        text = ".".join(each.lstrip("0") or "0" for each in loose.groups("")[:3]) + (loose[4] or "")
    return _SEMVER.fullmatch(text)


def _semver(text: str, normalize: bool = False) -> bytes:
    if not (match := _parse_semver(text, normalize)):
        raise ValueError(f"{text[:64]!r} is not a semantic version")
    return b"v" + match[1].encode()


def _precedence(version: bytes) -> tuple[Any, ...]:
    """Major, minor and patch. A release then comes after its pre-releases, whose numbers come before their words."""
    if version[:1] != b"v":
        raise ValueError("not a version")
    release, _, early = version[1:].decode().partition("-")
    words = [(0, int(each)) if each.isdigit() else (1, each) for each in early.split(".")]
    return *map(int, release.split(".")), not early, words


def _compare(left: bytes, right: bytes) -> int:
    order: Callable[[bytes], Any] = _billionths if left[:1] == b"q" else _precedence
    return int(order(left) > order(right)) - int(order(left) < order(right))


def _positions(items: list[object], wanted: object) -> list[int]:
    return [i for i, each in enumerate(items) if each == wanted and isinstance(each, bool) == isinstance(wanted, bool)]


@lru_cache(maxsize=128)
def _compiled(pattern: str) -> Any:
    """Or else why it cannot be."""
    if len(pattern) > _LONGEST_PATTERN:
        return f"a regular expression has more than {_LONGEST_PATTERN} characters"
    try:
        return re2.compile(pattern, _REGEX)
    except re2.error as error:
        return f"bad regular expression: {error.args[0].decode(errors='replace')}"


def _matches(text: str, pattern: str) -> Iterator[str]:
    """Compiling is charged once an evaluation, cached or not, so that a verdict never depends on earlier ones."""
    meter = _meter.get()
    meter.add(100)
    regex, is_new = _compiled(pattern), pattern not in meter.patterns
    meter.patterns.add(pattern)
    size = _MOST_WORK // 50 if isinstance(regex, str) else regex.programsize
    meter.add(is_new * (5 * size + 1000 * pattern.lower().count(r"\p")))  # Unicode classes are slow to parse
    if isinstance(regex, str):
        raise ValueError(regex)
    meter.add(len(text) * size // 16)
    for match in regex.finditer(text):
        meter.add(50 + len(text) * size // 16)
        yield match.group()


def _has_match(text: str, pattern: str) -> bool:
    return next(_matches(text, pattern), None) is not None


def _find_all(text: str, pattern: str, most: int = -1) -> list[str]:
    return list(islice(_matches(text, pattern), None if most < 0 else most))


_FUNCTIONS: dict[str, Callable[..., object]] = {
    "quantity(string)": lambda text: _quantity(nanos(text)),
    "isQuantity(string)": _is_quantity,
    "sign(bytes)": lambda value: _compare(value, _quantity(0)),
    "bytes.sign()": lambda value: _compare(value, _quantity(0)),
    "bytes.add(bytes|int)": lambda left, right: _quantity(_billionths(left) + _billionths(right)),
    "bytes.sub(bytes|int)": lambda left, right: _quantity(_billionths(left) - _billionths(right)),
    "bytes.isInteger()": _is_integer,
    "bytes.asInteger()": _as_integer,
    "bytes.asApproximateFloat()": lambda value: _billionths(value) / NANO,
    "semver(string)": _semver,
    "semver(string,bool)": _semver,
    "isSemver(string)": lambda text: bool(_parse_semver(text)),
    "isSemver(string,bool)": lambda text, normalize: bool(_parse_semver(text, normalize)),
    "bytes.major()": lambda version: _precedence(version)[0],
    "bytes.minor()": lambda version: _precedence(version)[1],
    "bytes.patch()": lambda version: _precedence(version)[2],
    "bytes.compareTo(bytes)": _compare,
    "bytes.isGreaterThan(bytes)": lambda left, right: _compare(left, right) > 0,
    "bytes.isLessThan(bytes)": lambda left, right: _compare(left, right) < 0,
    "list.isSorted()": lambda items: all(left <= right for left, right in pairwise(items)),
    "list.sum()": sum,
    "list.min()": min,
    "list.max()": max,
    "list.includes(bool|bytes|int|string)": lambda items, wanted: bool(_positions(items, wanted)),
    "bool|bytes|int|string.includes(bool|bytes|int|string)": lambda one, wanted: bool(_positions([one], wanted)),
    "string.find(string)": lambda text, pattern: next(_matches(text, pattern), ""),
    "string.findAll(string)": _find_all,
    "string.findAll(string,int)": _find_all,
    # The library's own functions cannot be replaced or overloaded, so `selectors.py` renames them to these.
    "string.matches_(string)": _has_match,
    "matches_(string,string)": _has_match,
    "list.indexOf_(bool|bytes|double|int|string)": lambda items, wanted: min(_positions(items, wanted), default=-1),
    "list.lastIndexOf_(bool|bytes|double|int|string)": lambda items, wanted: max(_positions(items, wanted), default=-1),
    "string.indexOf_(string)": str.find,
    "string.indexOf_(string,int)": str.find,
    "string.lastIndexOf_(string)": str.rfind,
    "string.lastIndexOf_(string,int)": lambda text, part, last: text.rfind(part, 0, last + len(part)),
}


@cache
def _environment() -> cel.Env:
    overloads: dict[str, list[cel.Overload]] = {}
    for signature, function in _FUNCTIONS.items():
        head, _, arguments = signature.removesuffix(")").partition("(")
        receiver, _, name = head.rpartition(".")
        for types in product(*(each.split("|") for each in (receiver, *arguments.split(",")) if each)):
            parameters = [getattr(cel.Type, each.upper()) for each in types]
            overload = cel.Overload(f"{signature}{types}", cel.Type.DYN, parameters, bool(receiver), function)
            overloads.setdefault(name, []).append(overload)
    return cel.NewEnv(
        config=cel.NewEnvConfigFromYaml("extensions:\n" + "".join(f"- name: {each}\n" for each in _EXTENSIONS)),
        variables={"device": cel.Type.DYN},
        functions=[cel.FunctionDecl(name, each) for name, each in overloads.items()],
    )
