"""A queue's `properties`: what each one may say, and which pass from parent to child."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from shim.model.durations import positive_duration
from shim.model.selectors import Selector, parse_selector
from shim.queues import go_syntax

SORT_POLICY = "application.sort.policy"
SUBMIT_NAMESPACES = "submit.namespaces"
NODES_SELECTOR = "nodes.selector"
QUEUE_STATE = "queue.state"
HALFLIFE = "fairshare.halflife"
_PREEMPTION_POLICY = "preemption.policy"
_NO_BACKOFF = "a waiting pod is tried again whenever a change could help it"
_LONGEST_SELECTOR = 10_000


class Property(NamedTuple):
    field: str
    """The attribute of `Queue` that it sets."""
    read: Callable[[str], object]
    """Raises a ValueError that says what to write instead."""
    passed_to: Literal["none", "configured", "all"] = "configured"
    """Which children take it over, unless they set their own. With `all`, also those that rules make."""
    role: Literal["orders", "protects", "confines"] = "protects"
    """A mistake in one that orders is a warning, in any other a slip. In one that confines, it also stops the queue.

    One that confines is passed to none: like a `max`, it is checked on every queue of a pod's lineage, so that no
    child can lift it.
    """


def _choice(meanings: Mapping[str, object]) -> Callable[[str], object]:
    def read(text: str) -> object:
        word = text.lower()
        if word not in meanings:
            raise ValueError(f"write one of {', '.join(meanings)}")
        return meanings[word]

    return read


def _words(*words: str) -> Callable[[str], object]:
    return _choice({word: word for word in words})


def _selector(text: str) -> Selector:
    with suppress(ValueError):
        if len(text) <= _LONGEST_SELECTOR and (selector := parse_selector(text)).requirements:
            return selector
    raise ValueError(f"write a label selector such as team=a or 'zone in (a,b)', in up to {_LONGEST_SELECTOR} letters")


PROPERTIES = {
    SORT_POLICY: Property("fair", _choice({"fifo": False, "fair": True, "stateaware": False}), role="orders"),
    "application.sort.priority": Property(
        "sort_by_priority", _choice({"enabled": True, "disabled": False}), role="orders"
    ),
    HALFLIFE: Property("halflife", positive_duration, "all"),
    "priority.policy": Property("priority_fence", _choice({"default": False, "fence": True}), "none"),
    "priority.offset": Property("priority_offset", lambda text: go_syntax.integer(text, -(2**31), 2**31 - 1), "none"),
    _PREEMPTION_POLICY: Property("preemption_policy", _words("default", "fence", "disabled"), "all"),
    "preemption.delay": Property("preemption_delay", positive_duration),
    "preemption.inside": Property("preempts_inside", _choice({"disabled": False, "priority": True}), "all"),
    "preemption.reclaim": Property("reclaims_any", _choice({"surplus": False, "any": True}), "all"),
    "preemption.budgets": Property("breaks_budgets", _choice({"respect": False, "best-effort": True}), "all"),
    "preemption.grace": Property("preemption_grace", positive_duration, "all"),
    "preemption.minruntime": Property("min_run_time", positive_duration, "all"),
    "application.grace": Property("application_grace", positive_duration, "all"),
    "runtime.default": Property("default_run_time", positive_duration, "all"),
    "runtime.max": Property("longest_run_time", positive_duration, "all"),
    "gang.policy": Property("strict_gangs", _choice({"strict": True, "declared": False}), "all"),
    "gang.grace": Property("gang_grace", positive_duration, "all"),
    SUBMIT_NAMESPACES: Property("namespaces", _selector, "none", "confines"),
    NODES_SELECTOR: Property("nodes", _selector, "none", "confines"),
    QUEUE_STATE: Property("state", _words("open", "draining", "paused"), "none", "confines"),
}
ORDER_PROPERTIES = {key for key, each in PROPERTIES.items() if each.role == "orders"}

UNSUPPORTED_PROPERTIES = {
    "quota.preemption.delay": "a queue above its max is not trimmed, it only starts no more pods",
    "application.unschedasks.backoff": _NO_BACKOFF,
    "application.unschedasks.backoff.delay": _NO_BACKOFF,
}
"""YuniKorn's properties that have no effect here, and what happens instead."""


def fields_of(properties: Mapping[str, str]) -> dict[str, Any]:
    """The attributes of `Queue` that these properties set. A bad value leaves the default; the loader reports it."""
    fields = {}
    for key in properties.keys() & PROPERTIES.keys():
        with suppress(ValueError):
            fields[PROPERTIES[key].field] = PROPERTIES[key].read(properties[key])
    return fields


def reaching_made_queues(properties: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in inherited(properties).items() if PROPERTIES[key].passed_to == "all"}


def protected(properties: Mapping[str, str]) -> dict[str, str]:
    return {**properties, _PREEMPTION_POLICY: "disabled"}


def inherited(properties: Mapping[str, str]) -> dict[str, str]:
    """What a configured child takes over. A fence belongs to one level."""
    return {
        key: value
        for key, value in properties.items()
        if key in PROPERTIES
        and PROPERTIES[key].passed_to != "none"
        and (key != _PREEMPTION_POLICY or value.lower() == "disabled")
    }
