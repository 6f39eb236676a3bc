"""The writes that bind an assumed pod's claims before the pod itself.

The scheduler only states its choice, in a volume's `claimRef` or a claim's selected node. The volume controller and the
provisioner do the rest. As in kube-scheduler, nothing is taken back after a failure: the controller may have acted on
it already, and the next attempt honours whatever was written.
"""

from functools import partial

from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.framework.writes import Patch, PreBindError, Update
from shim.model.resources import CLAIMS, VOLUMES
from shim.plugins.predicates.volumes.objects import SELECTED_NODE, Choice, Claim, decode_claim, decode_volume
from shim.plugins.predicates.volumes.reach import can_attach_to
from shim.plugins.predicates.volumes.state import Storage, choices_of


class VolumeBinding:
    brief = False

    def __init__(self, entry: PodInfo) -> None:
        self._pod, self._node = entry.pod, entry.node
        # Existing volumes first: one may be lost to another claim, and then nothing should have been provisioned.
        self._choices = sorted(choices_of(entry), key=lambda choice: not choice.volume)

    def updates(self, state: State, now: str) -> list[Update]:
        return [Update(CLAIMS, choice.claim, partial(self._write, choice)) for choice in self._choices]

    def awaited(self, state: State) -> str:
        unbound = self._unbound(state)
        return f'persistentvolumeclaim "{_name(unbound[0])}" to be bound' if unbound else ""

    def needs_gone(self, state: State, uid: str) -> bool:
        return False

    def checks(self, state: State) -> list[Update]:
        unbound, storage = self._unbound(state), state.of(Storage)
        unseen = [each for each in self._choices if each.claim in unbound and not self._is_shown(storage, each)]
        return [Update(CLAIMS, choice.claim, partial(self._check, choice)) for choice in unseen]

    def _write(self, choice: Choice, raw_claim: bytes) -> Patch | Update | None:
        claim = _same_claim(choice, decode_claim(raw_claim))
        if claim.volume:
            return None
        if choice.volume:
            return Update(VOLUMES, choice.volume, partial(_claim_ref, choice, claim))
        if claim.selected_node not in (None, selected := choice.node or self._node):
            raise PreBindError(f'PVC "{_name(claim.key)}" is being provisioned for node "{claim.selected_node}"')
        return None if claim.selected_node else {"metadata": {"annotations": {SELECTED_NODE: selected}}}

    def _check(self, choice: Choice, raw_claim: bytes) -> Update | None:
        def check_volume(raw_volume: bytes) -> None:
            if not decode_volume(raw_volume).reserved_for(claim):
                raise PreBindError(f'ClaimRef got reset for pv "{choice.volume}"')

        claim = _same_claim(choice, decode_claim(raw_claim))
        if not (claim.volume or choice.volume or claim.selected_node == (choice.node or self._node)):
            raise PreBindError(f'provisioning failed for PVC "{_name(claim.key)}"')
        return Update(VOLUMES, choice.volume, check_volume) if choice.volume and not claim.volume else None

    def _is_shown(self, storage: Storage, choice: Choice) -> bool:
        if choice.volume:
            volume = storage.volumes.get(choice.volume)
            return volume is not None and (volume.claim, volume.claim_uid) == (choice.claim, choice.claim_uid)
        claim = storage.claims.get(choice.claim)
        return claim is not None and claim.selected_node == (choice.node or self._node)

    def _unbound(self, state: State) -> list[str]:
        """The claims that are not ready yet. Raises if waiting is of no use."""
        pod, storage, node = self._pod, state.of(Storage), state.nodes.by_name[self._node].node
        for choice in self._choices:
            _same_claim(choice, storage.claims.get(choice.claim))
        unbound = []
        for key in (mount.key(pod.key) for mount in (pod.signature.mounts.claims if pod.signature.mounts else ())):
            claim = _usable(key, storage.claims.get(key))
            if not claim.bound and all(choice.claim != key for choice in self._choices):  # made anew since the plan
                raise PreBindError(f'persistentvolumeclaim "{_name(key)}" is no longer bound')
            volume = storage.volumes.get(claim.volume)
            if volume and node and not can_attach_to(storage, volume, node):
                raise PreBindError(f'pv "{volume.key}" node affinity doesn\'t match node "{node.name}"')
            if not (volume and claim.bound):
                unbound.append(key)
        return unbound


def _claim_ref(choice: Choice, claim: Claim, raw_volume: bytes) -> Patch | None:
    volume = decode_volume(raw_volume)
    if volume.uid != choice.volume_uid or volume.deleting or not (volume.free or volume.reserved_for(claim)):
        raise PreBindError(f'pv "{volume.key}" is no longer available')
    if volume.claim_uid:
        return None
    namespace, _, name = claim.key.partition("/")
    reference = {"apiVersion": "v1", "kind": CLAIMS.kind, "namespace": namespace, "name": name, "uid": claim.uid}
    # The annotation lets the controller free the volume if the claim is bound elsewhere. Not so a user's own claimRef.
    metadata = {} if volume.claim else {"annotations": {"pv.kubernetes.io/bound-by-controller": "yes"}}
    return {"metadata": metadata, "spec": {"claimRef": reference}}


def _same_claim(choice: Choice, claim: Claim | None) -> Claim:
    return _usable(choice.claim, claim if claim and claim.uid == choice.claim_uid else None)


def _usable(key: str, claim: Claim | None) -> Claim:
    if claim is None or claim.deleting:
        raise PreBindError(f'persistentvolumeclaim "{_name(key)}" was deleted')
    if claim.lost:
        raise PreBindError(f'persistentvolumeclaim "{_name(key)}" has lost its volume')
    return claim


def _name(key: str) -> str:
    return key.partition("/")[2]
