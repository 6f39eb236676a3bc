"""From a pod to its claims, and the faults in them that keep it off every node, in kube-scheduler's words."""

from collections.abc import Iterable, Iterator

from immutables import Map
from msgspec import Struct

from shim.model.pod import Pod
from shim.plugins.predicates.dra.claims import MOST_CONSUMERS, MOST_RESULTS, Choice, Claim, ClaimSpec
from shim.plugins.predicates.dra.extended import existing_claims
from shim.plugins.predicates.dra.search import MOST_DEVICES
from shim.plugins.predicates.dra.state import Devices
from shim.plugins.predicates.dra.verdicts import Ask


class PodClaims(Struct, gc=False):
    settled: list[Choice] = []
    """Those that are allocated, or that another assumed pod has chosen devices for."""
    pending: list[Claim] = []
    fault: str = ""


def claims_of(state: Devices, pod: Pod) -> PodClaims:
    found, claims = PodClaims(), dict[str, Claim]()
    for name, generated in pod.claims:
        key = f"{pod.namespace}/{name}"
        if not name:
            return PodClaims(fault=f'pod "{pod.key}": ResourceClaim not created yet')
        if (claim := state.claims.get(key)) is None:
            return PodClaims(fault=f'could not find ResourceClaim "{key}"')
        if claim.deleting:
            return PodClaims(fault=f'resourceclaim "{name}" is being deleted')
        if claim.extended:  # no queue is charged for such a claim, and any tenant can write the annotation
            return PodClaims(fault=f'resourceclaim "{name}" is marked as made for extended resources')
        if generated and claim.owner != pod.uid:
            return PodClaims(fault=f"ResourceClaim {key} was not created for pod {pod.key} (pod is not owner)")
        claims[key] = claim
    for key, claim in claims.items():
        assumed = state.assumed.get(key, Map())
        if len(claim.consumers) + len(assumed) >= MOST_CONSUMERS:
            others = {*assumed, *(each.uid for each in claim.consumers)} - {pod.uid}
            if len(others) >= MOST_CONSUMERS:
                return PodClaims(fault=f'resourceclaim "{claim.name}" is in use by {MOST_CONSUMERS} pods, the most')
        if claim.allocation and not state.is_given_up(claim):
            found.settled.append(Choice(claim, claim.allocation))
        elif joined := next((each for each in assumed.values() if each.claim.uid == claim.uid), None):
            found.settled.append(joined)
        else:
            found.pending.append(claim)
    found.fault = next(faults(state, found.pending), "")
    if not pod.node and (left := existing_claims(state, pod)):
        found.fault = f'resourceclaim "{left[0].name}" of an earlier attempt is being removed'
    return found


def faults(state: Devices, claims: list[Claim]) -> Iterator[str]:
    total = 0
    for claim in claims:
        if claim.spec.unsupported:
            yield f'resourceclaim "{claim.name}" has {claim.spec.unsupported}, which this scheduler does not support'
            return
        for request in claim.spec.alternatives():
            if request.device_class not in state.classes:
                yield f"request {request.name}: device class {request.device_class} does not exist"
        least = sum(min(each.count or 1 for each in request) for request in claim.spec.requests)
        if least > MOST_RESULTS:
            yield f'resourceclaim "{claim.name}" asks for {least} devices; the limit is {MOST_RESULTS}'
        total += least
    if total > MOST_DEVICES:
        yield f"the pod's claims ask for {total} devices; the limit is {MOST_DEVICES}"


def ask_for(state: Devices, claims: Iterable[Claim]) -> Ask:
    specs: tuple[ClaimSpec, ...] = tuple([each.spec for each in claims])
    names = {each.device_class for spec in specs for each in spec.alternatives()}
    return Ask(specs, tuple([state.classes[name] for name in sorted(names)]))
