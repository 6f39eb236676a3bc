"""Warnings about a pod that is scheduled all the same. They become events, or warnings of a dry run."""

import re
from collections.abc import Iterator
from itertools import islice

from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.model.membership import PRIORITY
from shim.queues.spelling import likely_meant
from shim.queues.tree import Queue, QueueConfig

_COMPARED = 32
_SERIAL = re.compile(r"(\d+|[-_].)$")


def remarks_on(state: State, entry: PodInfo) -> Iterator[tuple[str, str]]:
    """The reason of each event, and its words."""
    who, app = entry.pod.membership, state.quotas.apps.get(entry.app)
    if who.conflict:
        yield "ConflictingMetadata", f"its labels and annotations name different {who.conflict}; the first applies"
    if who.bad_promotion:
        yield "InvalidPriority", f"its annotation {PRIORITY} is not a whole number of at most 18 digits, so 0 applies"
    # Volcano writes `default` on every PodGroup that names no queue.
    asked = "" if who.queue_is_groups and who.queue == "default" else who.queue[:200]
    if asked and app and not app.rejection and (doubt := _doubt_of_queue(state.quotas.config, asked, app.queue)):
        yield "UnexpectedQueue", doubt


def _doubt_of_queue(config: QueueConfig, asked: str, queue: Queue) -> str:
    """Where no rule reads the queue that a pod names, that name may well be meant for another program."""
    name = asked.lower()
    granted = f".{queue.path}".endswith((f".{name}", f".{name.replace('.', '_dot_')}"))
    if (granted and queue.configured) or not any(rule.name == "provided" for rule in config.rules):
        return ""
    meant = _similar_queue(config, name.rpartition(".")[2])
    hint = f"; did you mean {meant}?" if meant else ""
    if granted:
        return hint and f"it names the queue {asked}, which is not configured and was made for it{hint}"
    exists = f".{meant}".endswith(f".{name}")
    return f"it names the queue {asked}, but was put in {queue.path}{'' if exists else hint}"


def _similar_queue(config: QueueConfig, name: str) -> str | None:
    """Not `team-2` for `team-1`. A queue of this very name is the best, since the slip may be in its parent's."""
    leaves = config.leaves_by_name
    if name in leaves:
        return leaves[name]
    near = (each for each in leaves if each[0] == name[:1] and abs(len(each) - len(name)) <= 2)
    meant = likely_meant(name, islice(near, _COMPARED))
    return leaves[meant] if meant and _SERIAL.sub("", meant) != _SERIAL.sub("", name) else None
