"""The claim that the scheduler makes for a pod's extended resources, on a node where a DeviceClass serves them."""

from collections.abc import Iterator
from hashlib import sha256

from shim.model.memos import memo
from shim.model.numa_request import ContainerRequest
from shim.model.pod import Pod
from shim.plugins.predicates.dra.claims import FINALIZER, Claim, ClaimSpec, Request
from shim.plugins.predicates.dra.state import Devices

Mappings = tuple[tuple[str, str, str], ...]


def served_resources(state: Devices, pod: Pod) -> list[str]:
    return [name for name, _ in pod.signature.requests if name in state.served] if state.served else []


def existing_claims(state: Devices, pod: Pod) -> list[Claim]:
    """What earlier attempts have made."""
    claims = (state.claims[key] for key in state.pod_claims.get(pod.uid, ()))
    return [each for each in claims if each.extended and each.owner == pod.uid and each.key == claim_key(pod)]


def claim_key(pod: Pod) -> str:
    """The same at each attempt, so that a creation whose answer was lost makes no second claim."""
    return (
        f"{pod.namespace}/{pod.name[:200].rstrip('.-')}-extended-resources-{sha256(pod.uid.encode()).hexdigest()[:10]}"
    )


def new_claim(state: Devices, pod: Pod, resources: frozenset[str]) -> tuple[Claim, Mappings]:
    classes = tuple((name, state.served[name].key) for name in sorted(resources))
    spec, mappings = _spec(pod.signature.numa_request.containers, classes)
    return Claim(claim_key(pod), "", spec, finalizers=(FINALIZER,), owner=pod.uid, extended=True), mappings


@memo(maxsize=256)
def _spec(containers: tuple[ContainerRequest, ...], classes: tuple[tuple[str, str], ...]) -> tuple[ClaimSpec, Mappings]:
    requests, mappings = [], []
    for number, (resource, device_class) in enumerate(classes):
        counts = dict[int, int]()
        for user, owner, count in _shares(containers, resource):
            counts[owner] = max(counts.get(owner, 0), count)
            mappings.append((containers[user].name, resource, f"container-{owner}-request-{number}"))
        requests += [(Request(f"container-{i}-request-{number}", device_class, count),) for i, count in counts.items()]
    return ClaimSpec(tuple(requests)), tuple(mappings)


def _shares(containers: tuple[ContainerRequest, ...], resource: str) -> Iterator[tuple[int, int, int]]:
    """A container, the container whose request it uses, and how many devices that request must have.

    An init container uses the devices of the containers that start after it. All share one request for the rest.
    """
    counts = [dict(each.devices).get(resource, 0) for each in containers]
    lasting = [place for place, each in enumerate(containers) if each.role != "init" and counts[place]]
    yield from ((place, place, counts[place]) for place in lasting)
    first_short = None
    for place in (place for place, each in enumerate(containers) if each.role == "init"):
        missing = counts[place]
        for later in lasting:
            if later > place and missing > 0:
                missing -= counts[later]
                yield place, later, counts[later]
        if missing > 0:
            first_short = place if first_short is None else first_short
            yield place, first_short, missing
