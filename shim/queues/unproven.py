"""Limits and denials that name somebody whom no pod can be, where a pod's user is its service account."""

import re
from collections.abc import Iterator

from shim.queues.go_syntax import Regex
from shim.queues.rules import is_provable
from shim.queues.tree import QueueConfig

_ANCHORED_ELSEWHERE = re.compile(r"\^(?!system)\w[^|]*")
_SHOWN = 5


def unproven_names(config: QueueConfig) -> str:
    """What to tell the administrator; empty if there are none."""
    names = [f"{kind} {name}" for kind, name in _named(config) if not is_provable(kind, name)]
    if not (names := list(dict.fromkeys(names))):
        return ""
    more = f" and {len(names) - _SHOWN} more" if names[_SHOWN:] else ""
    return (
        f"the limits or denials of {', '.join(names[:_SHOWN])}{more} hold only pods that give that name in user.info, "
        "because a pod's user is its service account; turn on the webhook, or name service accounts"
    )


def _named(config: QueueConfig) -> Iterator[tuple[str, str]]:
    for queue in config.queues.values():
        yield from (("user", name) for name in queue.user_limits)
        yield from (("group", name) for name in queue.group_limits)
    for denial in (each for rule in config.rules for each in rule.denials()):
        for kind, names in (("user", denial.users), ("group", denial.groups)):
            if not isinstance(names, Regex):
                yield from ((kind, name) for name in sorted(names or ()))
            elif _ANCHORED_ELSEWHERE.fullmatch(names.text):  # any other could match a namespace's or an account's name
                yield kind, names.text
