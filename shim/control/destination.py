"""Whether the placement rules would take moved pods where they ask to go. Else a typo could send them anywhere."""

from collections.abc import Sequence

from msgspec.structs import replace

from shim.cache.event_handlers import observe_pod
from shim.model.errors import UserError
from shim.model.pod import Pod
from shim.model.text import printable
from shim.offline.build_scenario import build_scenario
from shim.offline.question import Question

_GROUNDS = ("ConfigMap", "QueueFile", "Namespace")


def check_destination(question: Question, pods: Sequence[Pod], queue: str) -> list[str]:
    """Refuses a move that would fail. The scheduler has the last word, so what cannot be read is only a warning."""
    unchecked = f"the queues cannot be read, so it is not known whether {queue} takes the pods"
    try:
        scenario = build_scenario(question)
    except UserError:
        return [unchecked]
    if not scenario.release or any(map(scenario.inventory.lacks, _GROUNDS)):
        return [unchecked]
    state, wanted = scenario.state.fork(), queue.lower()
    for pod in pods:
        observe_pod(state, replace(pod, membership=replace(pod.membership, queue=queue)))
    for pod in pods:
        app = state.quotas.apps[state.pods[pod.uid].app]
        path = app.queue.path
        if app.rejection or not (path == wanted or path.endswith("." + wanted.replace(".", "_dot_"))):
            why = app.rejection or f"the placement rules would put it in {path}"
            raise UserError(printable(f"pod {pod.key} cannot move to {queue}: {why}"))
    return []
