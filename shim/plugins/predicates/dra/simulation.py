"""What the writes and the claim controller would make of claims, for a cluster that exists only in memory."""

from collections.abc import Iterator

from msgspec.structs import replace

from shim.cache.pod_info import PodInfo
from shim.cache.state import State
from shim.model.change import Change
from shim.model.pod import Pod
from shim.model.resources import CLAIM_TEMPLATES, PODS, RESOURCE_CLAIMS
from shim.plugins.predicates.dra.claims import FINALIZER, Claim, Consumer
from shim.plugins.predicates.dra.state import Devices, choices_of


def after_creation(state: State, pod: Pod) -> Iterator[Change]:
    """Nothing watches templates, so only a dry run's listers have them: each as the claim that it would make."""
    templates = [state.listers.get(CLAIM_TEMPLATES, f"{pod.namespace}/{name}") for name in pod.claim_templates]
    if templates and all(templates):
        keys = [f"{pod.key}-claim-{number}" for number in range(len(templates))]
        made = [replace(each, key=key, uid=key, owner=pod.uid) for key, each in zip(keys, templates, strict=True)]
        yield from (_change(claim, claim) for claim in made)
        yield Change(PODS.key, pod.key, pod.uid, replace(pod, claims=tuple((each.name, True) for each in made)))


def after_bind(state: Devices, entry: PodInfo) -> Iterator[Change]:
    for choice in choices_of(entry):
        claim = state.claims.get(choice.claim.key) or replace(choice.claim, uid=choice.claim.key)
        if claim.allocation is None:
            claim = replace(claim, allocation=choice.allocation, finalizers=(FINALIZER,))
        if not claim.is_reserved_for(entry.pod.uid):
            consumer = Consumer("pods", entry.pod.name, entry.pod.uid)
            yield _change(claim, replace(claim, consumers=(*claim.consumers, consumer)))


def after_removal(state: Devices, entry: PodInfo) -> Iterator[Change]:
    """A template's claim stays, without devices, and stands for the one that the pod would get if it were made anew."""
    for claim in (state.claims[key] for key in state.pod_claims.get(entry.pod.uid, ())):
        others = tuple(each for each in claim.consumers if each.uid != entry.pod.uid)
        if claim.extended and not others:
            yield _change(claim, None)
        else:
            kept = others or (FINALIZER not in claim.finalizers and claim.owner != entry.pod.uid)
            yield _change(claim, replace(claim, consumers=others, allocation=claim.allocation if kept else None))


def _change(old: Claim, new: Claim | None) -> Change:
    return Change(RESOURCE_CLAIMS.key, old.key, old.uid, new)
