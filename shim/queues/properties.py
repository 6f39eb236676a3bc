"""A queue's `properties`: what each one may say, and which pass from parent to child."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from shim.queues import go_syntax

PREEMPTION_INSIDE = "preemption.inside"
GANG_POLICY = "gang.policy"
PREEMPTION_RECLAIM = "preemption.reclaim"
PREEMPTION_BUDGETS = "preemption.budgets"
OWN_PROPERTIES = (PREEMPTION_INSIDE, PREEMPTION_RECLAIM, PREEMPTION_BUDGETS, GANG_POLICY)
"""Those that YuniKorn does not have."""
SORT_POLICY = "application.sort.policy"
ORDER_PROPERTIES = (SORT_POLICY, "application.sort.priority")
"""Those that neither limit nor protect."""
_PREEMPTION_POLICY = "preemption.policy"
_NO_BACKOFF = "a waiting pod is tried again whenever a change could help it"
_NOT_INHERITED = ("priority.policy", "priority.offset")


class Property(NamedTuple):
    field: str
    """The attribute of `Queue` that it sets."""
    read: Callable[[str], object]
    """Raises a ValueError that says what to write instead."""


def _choice(meanings: Mapping[str, object]) -> Callable[[str], object]:
    def read(text: str) -> object:
        word = text.lower()
        if word not in meanings:
            raise ValueError(f"write one of {', '.join(meanings)}")
        return meanings[word]

    return read


PROPERTIES = {
    SORT_POLICY: Property("fair", _choice({"fifo": False, "fair": True, "stateaware": False})),
    "application.sort.priority": Property("sort_by_priority", _choice({"enabled": True, "disabled": False})),
    "priority.policy": Property("priority_fence", _choice({"default": False, "fence": True})),
    "priority.offset": Property("priority_offset", lambda text: go_syntax.integer(text, -(2**31), 2**31 - 1)),
    _PREEMPTION_POLICY: Property(
        "preemption_policy", _choice({word: word for word in ("default", "fence", "disabled")})
    ),
    "preemption.delay": Property("preemption_delay", go_syntax.positive_duration),
    PREEMPTION_INSIDE: Property("preempts_inside", _choice({"disabled": False, "priority": True})),
    PREEMPTION_RECLAIM: Property("reclaims_any", _choice({"surplus": False, "any": True})),
    PREEMPTION_BUDGETS: Property("breaks_budgets", _choice({"respect": False, "best-effort": True})),
    GANG_POLICY: Property("strict_gangs", _choice({"strict": True, "declared": False})),
}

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
    """Ours, so that one line on root covers all namespaces, and the protection from preemption."""
    return {key: value for key, value in inherited(properties).items() if key in (*OWN_PROPERTIES, _PREEMPTION_POLICY)}


def protected(properties: Mapping[str, str]) -> dict[str, str]:
    return {**properties, _PREEMPTION_POLICY: "disabled"}


def inherited(properties: Mapping[str, str]) -> dict[str, str]:
    """What a configured child takes over. Fences and offsets belong to one level."""
    return {
        key: value
        for key, value in properties.items()
        if key in PROPERTIES
        and key not in _NOT_INHERITED
        and (key != _PREEMPTION_POLICY or value.lower() == "disabled")
    }
