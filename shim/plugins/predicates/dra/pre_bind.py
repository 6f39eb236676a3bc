"""The writes that give an assumed pod its devices, before its Binding.

One write sets a claim's allocation and reserves it for the pod, so wherever the scheduler stops, no device is held for
nobody: `release.py` or the claim controller takes it back. The pod is bound only once the watch shows that write. By
then the watch has shown every earlier allocation too, and so any clash.
"""

from functools import partial

import msgspec

from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.framework.writes import PreBindError, Update, Write
from shim.model.pod import Pod
from shim.model.resources import PODS, RESOURCE_CLAIMS
from shim.plugins.predicates.dra.allocation import Json, allocation_json
from shim.plugins.predicates.dra.claims import EXTENDED_RESOURCE_CLAIM, FINALIZER, Choice, Claim, Consumer, decode_claim
from shim.plugins.predicates.dra.clashes import clash
from shim.plugins.predicates.dra.state import Devices, choices_of

RESUMED = "shim-scheduler/resumed"
EXTENDED_STATUS = "extendedResourceClaimStatus"


class ClaimBinding:
    def __init__(self, entry: PodInfo) -> None:
        self._pod, self._choices = entry.pod, choices_of(entry)
        attaching = any(each.binding.conditions for choice in self._choices for each in choice.devices or ())
        self.brief = not (attaching or any(each.claim.awaited for each in self._choices))

    def updates(self, state: State, now: str) -> list[Update]:
        devices, updates = state.of(Devices), []
        for choice in self._choices:
            key, decide = choice.claim.key, partial(self._decide, choice, devices, now)
            if choice.claim.extended:
                create = Write("POST", _manifest(self._pod, choice.claim), then=decide)
                updates += [Update(RESOURCE_CLAIMS, key, decide, create), self._name_claim(choice)]
            else:
                cached = devices.claims.get(key) if len(devices.assumed.get(key, ())) == 1 else None  # else soon stale
                first = self._next_write(choice, devices, now, cached) if cached else None
                updates.append(Update(RESOURCE_CLAIMS, key, decide, first))
        return updates

    def awaited(self, state: State) -> str:
        devices, awaited = state.of(Devices), ""
        for choice in self._choices:
            if cause := clash(state, choice):
                raise PreBindError(cause)
            claim = devices.claims.get(choice.claim.key)
            if claim or not choice.claim.extended:
                claim = _same_claim(choice, claim)
            if not (claim and self._has(choice, claim)):
                awaited = f'resourceclaim "{choice.claim.name}" to show its allocation'
            elif claim.failed:
                raise PreBindError(f'resourceclaim "{claim.name}": {claim.failed} says that binding has failed')
            elif claim.awaited:
                awaited = f'resourceclaim "{claim.name}": {claim.awaited}'
        return awaited

    def needs_gone(self, state: State, uid: str) -> bool:
        devices = state.of(Devices)
        return any(devices.claims[key].allocation for key in devices.pod_claims.get(uid, ()))

    def checks(self, state: State) -> list[Update]:
        claims = state.of(Devices).claims
        unseen = [it for it in self._choices if not ((claim := claims.get(it.claim.key)) and self._has(it, claim))]
        return [Update(RESOURCE_CLAIMS, each.claim.key, partial(self._check, each)) for each in unseen]

    def _has(self, choice: Choice, claim: Claim) -> bool:
        same = claim.allocation is not None and claim.allocation.results == choice.allocation.results
        return same and claim.is_reserved_for(self._pod.uid)

    def _check(self, choice: Choice, raw: bytes) -> None:
        if not self._has(choice, claim := _same_claim(choice, decode_claim(raw))):
            raise PreBindError(f'resourceclaim "{claim.name}" was deallocated meanwhile')

    def _decide(self, choice: Choice, devices: Devices, now: str, raw: bytes) -> Write:
        return self._next_write(choice, devices, now, decode_claim(raw))

    def _next_write(self, choice: Choice, devices: Devices, now: str, found: Claim) -> Write:
        claim, pod = _same_claim(choice, found), self._pod
        metadata = {"resourceVersion": claim.version}
        if claim.allocation is None and choice.devices is None:
            raise PreBindError(f'resourceclaim "{claim.name}" was deallocated meanwhile')
        if claim.allocation and claim.allocation.results != choice.allocation.results:
            raise PreBindError(f'resourceclaim "{claim.name}" was allocated meanwhile')
        if claim.allocation and claim.is_reserved_for(pod.uid):
            # By an earlier attempt. A new version makes the API server refuse a release that is still on its way.
            return Write("PATCH", {"metadata": metadata | {"annotations": {RESUMED: claim.version}}})
        if claim.allocation is None and FINALIZER not in claim.finalizers:
            protected = {"metadata": metadata | {"finalizers": [*claim.finalizers, FINALIZER]}}
            return Write("PATCH", protected, then=partial(self._decide, choice, devices, now))
        status: Json = {"reservedFor": msgspec.to_builtins([*claim.consumers, Consumer("pods", pod.name, pod.uid)])}
        if claim.allocation is None:
            status["allocation"] = allocation_json(choice, claim, devices.classes, now)
        return Write("PATCH", {"metadata": metadata, "status": status}, "status")

    def _name_claim(self, choice: Choice) -> Update:
        """Tells the kubelet which container gets which devices."""

        def write(_: bytes = b"") -> Write:
            return Write("PATCH", {"metadata": {"uid": self._pod.uid}, "status": status}, "status", then=check)

        def check(raw: bytes) -> None:
            if EXTENDED_STATUS not in msgspec.json.decode(raw)["status"]:
                raise PreBindError("the API server lacks the feature gate DRAExtendedResource")

        keys = "containerName", "resourceName", "requestName"
        mappings = [dict(zip(keys, each, strict=True)) for each in choice.mappings]
        status = {EXTENDED_STATUS: {"resourceClaimName": choice.claim.name, "requestMappings": mappings}}
        return Update(PODS, self._pod.key, write, write())


def _same_claim(choice: Choice, claim: Claim | None) -> Claim:
    planned = choice.claim
    if claim is None or claim.deleting or (claim.identity, claim.spec) != (planned.identity, planned.spec):
        raise PreBindError(f'resourceclaim "{planned.name}" was deleted')
    return claim


def _manifest(pod: Pod, claim: Claim) -> Json:
    owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid, "controller": True}
    metadata = {"name": claim.name, "annotations": {EXTENDED_RESOURCE_CLAIM: "true"}, "ownerReferences": [owner]}
    requests = [
        {"name": each.name, "exactly": {"deviceClassName": each.device_class, "count": each.count}}
        for each in claim.spec.alternatives()
    ]
    return {
        "apiVersion": RESOURCE_CLAIMS.api_version,
        "kind": RESOURCE_CLAIMS.kind,
        "metadata": metadata | {"finalizers": claim.finalizers},
        "spec": {"devices": {"requests": requests}},
    }
