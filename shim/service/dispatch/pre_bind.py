"""Bind an assumed pod's claims before the pod itself.

The scheduler only states its choice, in a volume's `claimRef` or a claim's selected node. The volume controller and the
provisioner do the rest. As in kube-scheduler, nothing is taken back after a failure: the controller may have acted on
it already, and the next attempt honours whatever was written.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.json import decode

from shim.cache.pod_info import ASSUMED, PodInfo
from shim.cache.state import State
from shim.cache.storage import choices_of
from shim.kube.client import MERGE_PATCH, Client
from shim.kube.errors import ApiError, UnreachableError
from shim.kube.resources import CLAIMS, VOLUMES
from shim.model.storage import SELECTED_NODE, Choice, Claim, decode_claim, decode_volume
from shim.predicates.volumes.reach import can_attach_to

T = TypeVar("T")
Patch = dict[str, Any]

FIRST_PAUSE, LONGEST_PAUSE = 0.02, 1.0
LAG_SECONDS = 1.0
"""How long the cache may lack our write before we ask the API server whether it still stands."""


class VolumeBindingError(Exception):
    """The pod must be forgotten and planned again."""


async def bind_volumes(client: Client, entry: PodInfo, snapshot: Callable[[], State], timeout: float) -> None:
    """Return once the cache shows all of the pod's claims bound, to volumes that its node can use."""
    binding = _Binding(client, entry, snapshot)
    try:
        async with asyncio.timeout(timeout):
            await binding.run()
    except TimeoutError:
        raise VolumeBindingError(f"binding volumes: timed out after {timeout:g} s {binding.stage}") from None


class _Binding:
    def __init__(self, client: Client, entry: PodInfo, snapshot: Callable[[], State]) -> None:
        self._client, self._entry, self._snapshot = client, entry, snapshot
        # Existing volumes first: one may be lost to a rival, and then nothing should have been provisioned.
        self._choices = sorted(choices_of(entry), key=lambda choice: not choice.volume)
        self.stage = ""

    async def run(self) -> None:
        for choice in self._choices:
            await self._persist(partial(self._write, choice))
        clock, pause = asyncio.get_running_loop().time, FIRST_PAUSE
        trusted_until = clock() + LAG_SECONDS
        while unbound := self._unbound(state := self._snapshot()):
            self.stage = f'waiting for persistentvolumeclaim "{_name(unbound[0])}" to be bound'
            unseen = [each for each in self._choices if each.claim in unbound and not self._shows(state, each)]
            if unseen and clock() >= trusted_until:
                for choice in unseen:
                    await self._persist(partial(self._confirm, choice))
                trusted_until = clock() + LAG_SECONDS
            await asyncio.sleep(pause)
            pause = min(pause * 1.2, LONGEST_PAUSE / 4)

    async def _persist(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Each attempt reads afresh, so it is safe after a conflict, and after a write that may have been applied."""
        pause = FIRST_PAUSE
        while True:
            self._unbound(self._snapshot())
            try:
                return await attempt()
            except UnreachableError as error:
                self.stage, wait = f"({error})", pause
            except ApiError as error:
                if error.status < 500 and error.status not in (408, 409, 429):
                    raise _failure(str(error)) from error
                self.stage, wait = f"({error})", max(pause, error.retry_after or 0)
            await asyncio.sleep(wait)
            pause = min(pause * 2, LONGEST_PAUSE)

    async def _write(self, choice: Choice) -> None:
        self.stage = f'writing the choice for persistentvolumeclaim "{_name(choice.claim)}"'
        path = _claim_path(choice)
        raw = await self._client.get(path)
        claim = _same_claim(choice, decode_claim(raw))
        if claim.volume:
            return
        if choice.volume:
            path = VOLUMES.path(name=choice.volume)
            raw = await self._client.get(path)
            patch = _reserving(choice, claim, raw)
        else:
            patch = _selecting(claim, self._entry.node)
        if patch:
            self._unbound(self._snapshot())  # the reads took time
            patch["metadata"]["resourceVersion"] = decode(raw, type=_Versioned).metadata.version
            await self._client.request("PATCH", path, patch, content_type=MERGE_PATCH)

    async def _confirm(self, choice: Choice) -> None:
        claim = _same_claim(choice, decode_claim(await self._client.get(_claim_path(choice))))
        if claim.volume:
            return
        if not choice.volume:
            if claim.selected_node != self._entry.node:
                raise _failure(f'provisioning failed for PVC "{_name(claim.key)}"')
        elif not decode_volume(await self._client.get(VOLUMES.path(name=choice.volume))).reserved_for(claim):
            raise _failure(f'ClaimRef got reset for pv "{choice.volume}"')

    def _shows(self, state: State, choice: Choice) -> bool:
        if choice.volume:
            volume = state.storage.volumes.get(choice.volume)
            return volume is not None and (volume.claim, volume.claim_uid) == (choice.claim, choice.claim_uid)
        claim = state.storage.claims.get(choice.claim)
        return claim is not None and claim.selected_node == self._entry.node

    def _unbound(self, state: State) -> list[str]:
        """The claims that are not ready yet. Raises if waiting is of no use."""
        pod, storage = self._entry.pod, state.storage
        now, info = state.pods.get(pod.uid), state.nodes.by_name.get(self._entry.node)
        if now is None or now.pod.deleting:
            raise _failure("pod does not exist any more")
        if (now.status, now.node, now.volumes) != (ASSUMED, self._entry.node, self._entry.volumes):
            raise _failure(f'pod is no longer assumed on node "{self._entry.node}"')
        if info is None or info.node is None:
            raise _failure(f'node "{self._entry.node}" not found')
        for choice in self._choices:
            _same_claim(choice, storage.claims.get(choice.claim))
        unbound = []
        for key in (mount.key(pod.key) for mount in (pod.signature.mounts.claims if pod.signature.mounts else ())):
            claim = _usable(key, storage.claims.get(key))
            if not claim.bound and all(choice.claim != key for choice in self._choices):  # made anew since the plan
                raise _failure(f'persistentvolumeclaim "{_name(key)}" is no longer bound')
            volume = storage.volumes.get(claim.volume)
            if volume and not can_attach_to(storage, volume, info.node):
                raise _failure(f'pv "{volume.key}" node affinity doesn\'t match node "{info.name}"')
            if not (volume and claim.bound):
                unbound.append(key)
        return unbound


class _Version(Struct, rename={"version": "resourceVersion"}):
    version: str


class _Versioned(Struct):
    metadata: _Version


def _reserving(choice: Choice, claim: Claim, raw_volume: bytes) -> Patch | None:
    volume = decode_volume(raw_volume)
    if volume.uid != choice.volume_uid or volume.deleting or not (volume.free or volume.reserved_for(claim)):
        raise _failure(f'pv "{volume.key}" is no longer available')
    if volume.claim_uid:
        return None
    namespace, _, name = claim.key.partition("/")
    reference = {"apiVersion": "v1", "kind": CLAIMS.kind, "namespace": namespace, "name": name, "uid": claim.uid}
    # The annotation lets the controller free the volume if the claim is bound elsewhere. Not so a user's own claimRef.
    metadata = {} if volume.claim else {"annotations": {"pv.kubernetes.io/bound-by-controller": "yes"}}
    return {"metadata": metadata, "spec": {"claimRef": reference}}


def _selecting(claim: Claim, node: str) -> Patch | None:
    if claim.selected_node not in (None, node):
        raise _failure(f'PVC "{_name(claim.key)}" is being provisioned for node "{claim.selected_node}"')
    return None if claim.selected_node else {"metadata": {"annotations": {SELECTED_NODE: node}}}


def _same_claim(choice: Choice, claim: Claim | None) -> Claim:
    return _usable(choice.claim, claim if claim and claim.uid == choice.claim_uid else None)


def _usable(key: str, claim: Claim | None) -> Claim:
    if claim is None or claim.deleting:
        raise _failure(f'persistentvolumeclaim "{_name(key)}" was deleted')
    if claim.lost:
        raise _failure(f'persistentvolumeclaim "{_name(key)}" has lost its volume')
    return claim


def _claim_path(choice: Choice) -> str:
    return CLAIMS.path(*choice.claim.split("/", 1))


def _name(key: str) -> str:
    return key.partition("/")[2]


def _failure(cause: str) -> VolumeBindingError:
    return VolumeBindingError(f"binding volumes: {cause}")
