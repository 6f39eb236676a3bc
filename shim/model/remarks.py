"""Warnings about a pod that is scheduled all the same, though perhaps not as its author meant."""

from collections.abc import Iterator

from shim.model.pod import Pod


def remarks_on(pod: Pod) -> Iterator[tuple[str, str]]:
    """Each as the reason of its event, and its words."""
    who = pod.membership
    if who.conflict:
        yield "ConflictingMetadata", f"its labels and annotations name different {who.conflict}; the first applies"
