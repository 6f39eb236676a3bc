"""Deleting and evicting pods. Each request names the UID, so a new pod of the same name survives it."""

from collections.abc import Callable

from shim.kube.client import STRATEGIC_PATCH
from shim.kube.errors import ApiError
from shim.kube.retry import Failure, is_transient
from shim.model.pod import Pod
from shim.service.writer import Writer, always, pod_path


async def delete_pod(writer: Writer, pod: Pod, grace_seconds: int | None = None) -> None:
    try:
        await writer.with_retry(pod.namespace, "DELETE", pod_path(pod), _options(pod, grace_seconds))
    except ApiError as error:
        if error.status not in (404, 409):
            raise


async def preempt_pod(writer: Writer, pod: Pod, note: str, grace_seconds: int | None) -> None:
    """Whatever its budgets say. The condition is kube-scheduler's, by which a Job knows that the pod did not fail."""
    condition = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler", "message": note}
    patch = {"metadata": {"uid": pod.uid}, "status": {"conditions": [condition]}}
    await writer.with_retry(pod.namespace, "PATCH", pod_path(pod, "status"), patch, STRATEGIC_PATCH)
    await delete_pod(writer, pod, grace_seconds)


async def evict_pod(
    writer: Writer,
    pod: Pod,
    wanted: Callable[[], bool] = always,
    dry_run: bool = False,
    grace_seconds: int | None = None,
) -> None:
    """The API server checks the disruption budgets, and sets the pod's `DisruptionTarget` condition.

    Raises UnwantedError in place of any try, the first or a later one, that is no longer `wanted`.
    """
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        "deleteOptions": _options(pod, grace_seconds) | {"dryRun": ["All"] if dry_run else None},
    }
    try:
        path = pod_path(pod, "eviction")
        await writer.with_retry(pod.namespace, "POST", path, eviction, wanted=wanted, may_pass=_may_pass)
    except ApiError as error:
        if not (error.status == 404 or (error.status == 409 and await writer.read(pod) is None)):
            raise


def _options(pod: Pod, grace_seconds: int | None) -> dict[str, object]:
    return {"preconditions": {"uid": pod.uid}, "gracePeriodSeconds": grace_seconds}


def _may_pass(error: Failure) -> bool:
    return is_transient(error) and not is_budget_refusal(error)


def is_budget_refusal(error: Failure) -> bool:
    """A budget refuses with the codes of a busy or a broken server: 429, or 500 where two cover the pod."""
    return isinstance(error, ApiError) and "disruptionbudget" in error.message.lower().replace(" ", "")
