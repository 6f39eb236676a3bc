"""What each command writes on a job's waiting pods. No I/O."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from shim.model.errors import UserError
from shim.model.membership import HOLD, PRIORITY, QUEUE
from shim.model.pod import Pod
from shim.model.text import printable
from shim.plugins.registry import new_profile
from shim.queues.paths import NAME_RULE, is_name
from shim.views.job_names import application_of

_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", re.ASCII)
_SELECT_BY_LABEL = ("ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet")


@dataclass(frozen=True)
class Edit:
    """For one pod. None removes a key."""

    pod: Pod
    annotations: dict[str, str | None]
    labels: dict[str, str | None] = field(default_factory=dict)
    fenced: bool = False
    """The pod is held until all edits are made, so that a gang cannot start with only some of them."""


Verb = Callable[[Sequence[Pod], Sequence[Pod]], list[Edit]]
"""From the waiting pods that were named and all pods of their namespace, the edits that change something."""


def hold(waiting: Sequence[Pod], _: Sequence[Pod]) -> list[Edit]:
    return [Edit(pod, {HOLD: "true"}) for pod in waiting if not pod.membership.held]


def release(waiting: Sequence[Pod], _: Sequence[Pod]) -> list[Edit]:
    return [Edit(pod, {HOLD: None}) for pod in waiting if pod.membership.held]


def promote(priority: int | None, now: float) -> Verb:
    """By default the time is the number: the latest promotion then leads, also over namespaces that we may not list."""

    def edits(waiting: Sequence[Pod], everybody: Sequence[Pod]) -> list[Edit]:
        highest = max(pod.membership.promotion for pod in everybody if not pod.node)
        number = max(int(now), highest + 1) if priority is None else priority
        if len(str(abs(number))) > 18:
            raise UserError(f"the priority {number} has more than 18 digits")
        changed = (pod for pod in waiting if pod.membership.promotion != number)
        return [Edit(pod, {PRIORITY: str(number) if number else None}) for pod in changed]

    return edits


def move(queue: str) -> Verb:
    if not all(map(is_name, queue.split("."))):
        raise UserError(f"{queue!r} is not a queue's name or path ({NAME_RULE})")

    def edits(waiting: Sequence[Pod], everybody: Sequence[Pod]) -> list[Edit]:
        moving, gang_of = [pod for pod in waiting if pod.membership.queue != queue], new_profile().gang_of
        if moving and (obstacle := _obstacle(waiting, everybody)):
            raise UserError(printable(obstacle))
        # A label cannot hold every path. The annotation can, but it counts only where there is no label.
        label = queue if _LABEL_VALUE.fullmatch(queue) else None
        return [
            Edit(
                pod,
                {QUEUE: None if label else queue},
                {QUEUE: label} | ({"queue": label} if "queue" in pod.labels else {}),
                fenced=not (application_of(pod) or pod.membership.held) and gang_of(pod, "any") is not None,
            )
            for pod in moving
        ]

    return edits


def _obstacle(waiting: Sequence[Pod], everybody: Sequence[Pod]) -> str:
    """An application has one queue, so it moves whole and only before it starts."""
    for pod in waiting:
        if pod.owner and pod.owner.kind in _SELECT_BY_LABEL:
            return f"pod {pod.name} belongs to {pod.owner.kind} {pod.owner.name}: change the queue in its pod template"
    named, apps = {pod.uid for pod in waiting}, {application_of(pod) for pod in waiting} - {""}
    others = [pod for pod in everybody if application_of(pod) in apps and pod.uid not in named]
    for pod in sorted(others, key=lambda pod: (pod.membership.placeholder, not pod.node)):
        app = application_of(pod)
        if not pod.membership.placeholder and pod.node:
            return f"application {app} keeps its queue, because its pod {pod.name} has started"
        if not (pod.membership.placeholder or pod.deleting):
            return f"application {app} moves only whole, with its pod {pod.name}: name app/{app}"
        if pod.node:
            return f"application {app} has placeholders on nodes: hold it, and move it once they have gone"
    return ""
