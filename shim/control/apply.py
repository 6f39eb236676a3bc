"""Finds the waiting pods of jobs in a live cluster, and patches them."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace

from shim.control.edits import Edit, Verb
from shim.kube.client import MERGE_PATCH, Client
from shim.kube.errors import ApiError, UnreachableError
from shim.kube.leader_records import read_name_leases
from shim.kube.listing import list_all
from shim.model.errors import UserError
from shim.model.membership import HOLD
from shim.model.pod import Pod, decode_pod
from shim.model.resources import PODS
from shim.model.text import printable
from shim.offline.leader_settings import releases
from shim.offline.question import DEFAULT_NAME
from shim.plugins.registry import new_profile
from shim.views.job_names import pods_of

_AT_ONCE = 16


@dataclass(frozen=True)
class Selection:
    waiting: list[Pod]
    running: list[Pod]
    edits: list[Edit]


async def select(client: Client, jobs: Sequence[str], namespace: str, names: Sequence[str], verb: Verb) -> Selection:
    """`names` are the scheduler's. Without any, they are those that running releases publish, and the default."""
    try:
        pods = list(map(new_profile().decode_pod, await list_all(client, PODS.within(namespace))))
        found = {job: [p for p in pods_of(job, namespace, pods) if _is_real(p) and not p.finished] for job in jobs}
        named = list({pod.uid: pod for each in found.values() for pod in each}.values())
        waiting = [pod for pod in named if not pod.node]
        names = names or [DEFAULT_NAME, *await _published(client, {pod.scheduler for pod in waiting} - {DEFAULT_NAME})]
    except (ApiError, UnreachableError) as error:
        raise UserError(f"cannot read the jobs of namespace {namespace}: {error}") from None
    for job, members in found.items():
        if all(pod.node for pod in members):
            raise UserError(printable(f"{job} has no waiting pod"))
    if foreign := next((pod for pod in waiting if pod.scheduler not in names), None):
        why = f"pod {foreign.name} waits for {foreign.scheduler}; if that is this scheduler, give --scheduler-name"
        raise UserError(printable(why))
    return Selection(waiting, [pod for pod in named if pod.node], verb(waiting, pods))


async def check(client: Client, edits: Sequence[Edit]) -> None:
    """The API server tries every edit first, with RBAC and webhooks, so that a refusal leaves no job half changed."""
    async for _ in _patch_all(client, edits, "nothing was changed", dry_run=True):
        pass


async def write(client: Client, edits: Sequence[Edit]) -> AsyncIterator[tuple[Pod, Pod | None]]:
    """Each pod as it was, and as it is now unless it has gone."""
    held = [replace(each, annotations=each.annotations | {HOLD: "true"}) if each.fenced else each for each in edits]
    unfence = [Edit(each.pod, {HOLD: None}) for each in edits if each.fenced]
    advice = "run the command again" + (", and then release the job" if unfence else "")
    async for change in _patch_all(client, held, advice):
        yield change
    async for _ in _patch_all(client, unfence, "release the job"):
        pass


def _is_real(pod: Pod) -> bool:
    return not (pod.deleting or pod.membership.placeholder)


async def _published(client: Client, names: set[str]) -> list[str]:
    try:
        leases = await read_name_leases(client, names) if names else []
    except ApiError as error:
        if error.status != 403:  # a release lets everyone read its own Leases
            raise
        return []
    return [name for each in releases(leases) for name in each.scheduler_names]


async def _patch_all(
    client: Client, edits: Sequence[Edit], advice: str, dry_run: bool = False
) -> AsyncIterator[tuple[Pod, Pod | None]]:
    for start in range(0, len(edits), _AT_ONCE):
        batch, failure = edits[start : start + _AT_ONCE], ""
        replies = await asyncio.gather(*(_patch(client, each, dry_run) for each in batch), return_exceptions=True)
        for edit, reply in zip(batch, replies, strict=True):
            if isinstance(reply, ApiError | UnreachableError):
                failure = f"cannot change pod {edit.pod.key}: {reply}"
            elif isinstance(reply, BaseException):
                raise reply
            else:
                yield edit.pod, reply
        if failure:
            raise UserError(f"{failure}; {advice}")


async def _patch(client: Client, edit: Edit, dry_run: bool) -> Pod | None:
    pod, params = edit.pod, {"fieldManager": "shim"} | ({"dryRun": "All"} if dry_run else {})
    # The UID keeps the edit off a new pod of the same name.
    body = {"metadata": {"uid": pod.uid, "annotations": edit.annotations, "labels": edit.labels}}
    try:
        path = PODS.path(pod.namespace, pod.name)
        return decode_pod(await client.request("PATCH", path, body, params=params, content_type=MERGE_PATCH))
    except ApiError as error:
        if error.status == 404 or (error.status in (409, 422) and "uid" in error.message.lower()):
            return None
        raise
