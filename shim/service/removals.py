"""Deleting and evicting pods. Each request names the UID, so a new pod of the same name survives it."""

from shim.kube.errors import ApiError
from shim.model.pod import Pod
from shim.service.writes import Failure, Writer, is_passing, pod_path


async def delete_pod(writer: Writer, pod: Pod) -> None:
    try:
        await writer.surely("DELETE", pod_path(pod), {"preconditions": {"uid": pod.uid}})
    except ApiError as error:
        if error.status not in (404, 409):
            raise


async def evict_pod(writer: Writer, pod: Pod, dry_run: bool = False) -> None:
    """The API server checks the disruption budgets, and sets the pod's `DisruptionTarget` condition."""
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        "deleteOptions": {"preconditions": {"uid": pod.uid}, "dryRun": ["All"] if dry_run else None},
    }
    try:
        await writer.surely("POST", pod_path(pod, "eviction"), eviction, worth_repeating=_is_no_verdict)
    except ApiError as error:
        if error.status != 404 and (error.status != 409 or await writer.read(pod)):
            raise


def _is_no_verdict(error: Failure) -> bool:
    """A budget refuses with the codes of a busy or a broken server: 429, or 500 where two cover the pod."""
    by_budget = isinstance(error, ApiError) and "disruptionbudget" in error.message.lower().replace(" ", "")
    return is_passing(error) and not by_budget
