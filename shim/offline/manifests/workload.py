"""Pods that do not exist yet, and small helpers for the JSON that they are made of."""

from dataclasses import dataclass, field
from typing import Any

from shim.model.text import printable
from shim.offline.reading.shapes import Json

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

_MOST_NAMED = 8


@dataclass
class Workload:
    """Replicas that differ only in name. A manifest whose pods differ in more gives one Workload for each."""

    kind: str
    namespace: str
    name: str
    template: Json
    """The first pod, complete. It has a UID only if it is the only one and claims refer to it."""
    names: list[str]
    min_available: int = 0
    """How many pods a rolling update keeps running. 0 where there is none."""
    replaced: list[Json] = field(default_factory=list)
    """The live pods that these take the place of. Like `min_available`, only on a manifest's first Workload."""
    refusal: str = ""
    """Why the API server would create only the first `accepted` of the pods."""
    accepted: int = 0


def dig(body: Json, *path: str) -> Any:
    """The value at the path, or None."""
    value: Any = body
    for key in path:
        if (value := value.get(key)) is None:
            return None
    return value


def title(body: Json) -> str:
    """An object as messages name it: `Deployment shop/web`."""
    metadata = body["metadata"]
    scope = f"{metadata['namespace']}/" if metadata.get("namespace") else ""
    return printable(f"{body['kind']} {scope}{metadata['name']}")


def enumerate_some(names: list[str]) -> str:
    """A list for a message, which stays short."""
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def planned_uid(body: Json) -> str:
    """A UID for an object that the API server has not seen, the same in every run."""
    metadata = body["metadata"]
    return f"planned:{body['kind']}:{metadata.get('namespace', '')}:{metadata['name']}"


def owned_by(owner: Json) -> list[Json]:
    metadata = owner["metadata"]
    identity = {"name": metadata["name"], "uid": metadata.get("uid") or planned_uid(owner)}
    return [{"apiVersion": owner["apiVersion"], "kind": owner["kind"], **identity, "controller": True}]


def controller_of(body: Json) -> Json | None:
    return next((owner for owner in dig(body, "metadata", "ownerReferences") or () if owner.get("controller")), None)


def containers_of(spec: Json) -> list[Json]:
    return [*spec.get("initContainers", ()), *spec.get("containers", ())]


def affinity_terms(spec: Json) -> list[Json]:
    """Every term about other pods: affinity and anti-affinity, required and preferred."""
    terms: list[Json] = []
    for rule in ("podAffinity", "podAntiAffinity"):
        terms += dig(spec, "affinity", rule, REQUIRED) or ()
        terms += [weighted["podAffinityTerm"] for weighted in dig(spec, "affinity", rule, PREFERRED) or ()]
    return terms
