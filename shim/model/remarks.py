"""Warnings about a pod that is scheduled all the same, though perhaps not as its author meant."""

from collections.abc import Iterator

from shim.model.pod import Pod
from shim.model.task_groups import parse_task_groups


def remarks_on(pod: Pod) -> Iterator[tuple[str, str]]:
    """Each as the reason of its event, and its words."""
    who = pod.membership
    if who.conflict:
        yield "ConflictingMetadata", f"its labels and annotations name different {who.conflict}; the first applies"
    if who.task_groups and isinstance(fault := parse_task_groups(who.task_groups), str):
        yield "GangScheduling", f"it runs without a gang, because its task groups cannot be read: {fault}"
