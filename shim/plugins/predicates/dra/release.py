"""Takes back what a pod that is not going to be bound has been given. Each step is safe to repeat, or to stop after."""

from functools import partial

import msgspec

from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.framework.writes import Patch, Update, Write
from shim.model.pod import Pod
from shim.model.resources import PODS, RESOURCE_CLAIMS
from shim.plugins.predicates.dra.claims import FINALIZER, decode_claim
from shim.plugins.predicates.dra.extended import existing_claims
from shim.plugins.predicates.dra.pre_bind import EXTENDED_STATUS
from shim.plugins.predicates.dra.state import Devices, choices_of


def holders(state: State) -> list[PodInfo]:
    """The pending pods of ours that claims hold devices for."""
    devices = state.of(Devices)
    if not (devices.pod_claims or devices.unreserved):
        return []
    uids = state.pending if devices.unreserved else (uid for uid in state.pending if uid in devices.pod_claims)
    return [state.pods[uid] for uid in uids if _held(devices, state.pods[uid].pod)]


def releases(state: State, entry: PodInfo) -> list[Update]:
    devices, pod = state.of(Devices), entry.pod
    extended = {each.key for each in existing_claims(devices, pod)}
    extended |= {each.claim.key for each in choices_of(entry) if each.claim.extended}
    keys = {*_held(devices, pod), *(each.claim.key for each in choices_of(entry))}
    updates = [Update(RESOURCE_CLAIMS, key, partial(_unreserve, pod)) for key in sorted(keys)]
    for key in extended:  # the pod's status first: a kubelet cannot start a pod that names a missing claim
        updates += [Update(PODS, pod.key, _forget_claim), Update(RESOURCE_CLAIMS, key, partial(_delete, pod))]
    return updates


def _held(devices: Devices, pod: Pod) -> list[str]:
    """Its reservations, and the allocations that nobody uses but that tie it to nodes where it does not fit."""
    named = (f"{pod.namespace}/{name}" for name, _ in pod.claims)
    reserved = devices.pod_claims.get(pod.uid, ())
    keys = [key for key in named if key in reserved or (key in devices.unreserved and key not in devices.assumed)]
    return keys + [each.key for each in existing_claims(devices, pod) if each.consumers or not each.deleting]


def _unreserve(pod: Pod, raw: bytes) -> Write | None:
    """As the claim controller does, it leaves an allocation that no scheduler made."""
    claim = decode_claim(raw)
    others = [each for each in claim.consumers if each.uid != pod.uid]
    status: Patch = {"reservedFor": msgspec.to_builtins(others)} if len(others) < len(claim.consumers) else {}
    if claim.allocation and not others and FINALIZER in claim.finalizers:
        status |= {"allocation": None, "devices": None}
    body = {"metadata": {"resourceVersion": claim.version}, "status": status}
    return Write("PATCH", body, "status") if status else None


def _forget_claim(raw: bytes) -> Write | None:
    shown = msgspec.json.decode(raw)
    body = {"metadata": {"resourceVersion": shown["metadata"]["resourceVersion"]}, "status": {EXTENDED_STATUS: None}}
    return Write("PATCH", body, "status") if EXTENDED_STATUS in shown["status"] else None


def _delete(pod: Pod, raw: bytes) -> Write | None:
    """The claim controller removes the finalizer."""
    claim = decode_claim(raw)
    ours = claim.extended and claim.owner == pod.uid and not claim.deleting
    return Write("DELETE", {"preconditions": {"uid": claim.uid, "resourceVersion": claim.version}}) if ours else None
