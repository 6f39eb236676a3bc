"""What an operator makes: sets of like pods, and perhaps a PodGroup for them."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import msgspec

from shim.model.membership import VOLCANO_GROUP
from shim.model.resources import POD_GROUPS, Resource
from shim.offline.manifests.workload import dig
from shim.offline.reading.shapes import Json, Record
from shim.plugins.gangs.coscheduling import POD_GROUP
from shim.plugins.gangs.volcano import VOLCANO_POD_GROUPS
from shim.plugins.registry import new_profile


class PodSet(NamedTuple):
    name: str
    """What its pods' names begin with."""
    size: int
    template: Json
    path: str
    """Where the template is written."""
    owner: Json | None = None
    """The pods' controller, if that is not the resource itself."""
    group: Json | None = None
    """The PodGroup that is made for it, which other sets may share."""
    indexes: Mapping[str, int] = {}
    """The labels that count its pods, each with its value on the first."""


class Operator(NamedTuple):
    spec: Record
    pod_sets: Callable[[Json], Iterable[PodSet]]
    label: str
    """Its pods have the resource's name in this label."""


def stamped(
    template: Json | None,
    labels: Mapping[str, str] | None = None,
    notes: Mapping[str, str] | None = None,
    **spec: object,
) -> Json:
    """With these labels and annotations, and with these fields where its spec gives none."""
    template = template or {}
    metadata = {
        "labels": {**(dig(template, "metadata", "labels") or {}), **(labels or {})},
        "annotations": {**(dig(template, "metadata", "annotations") or {}), **(notes or {})},
    }
    return {"metadata": metadata, "spec": {key: each for key, each in spec.items() if each} | template.get("spec", {})}


def child(manifest: Json, api_version: str, kind: str, name: str, **fields: object) -> Json:
    metadata = {"name": name, "namespace": manifest["metadata"]["namespace"]}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def pod_group(manifest: Json, kind: Resource, name: str, **spec: object) -> Json:
    return child(manifest, kind.api_version, kind.kind, name, spec={k: v for k, v in spec.items() if v is not None})


def in_group(sets: list[PodSet], manifest: Json, name: str, *, volcano: bool, **spec: object) -> list[PodSet]:
    """The sets as members of a new PodGroup, Volcano's or coscheduling's."""
    group = pod_group(manifest, VOLCANO_POD_GROUPS if volcano else POD_GROUPS, name, **spec)
    labels, notes = ({}, {VOLCANO_GROUP: name}) if volcano else ({POD_GROUP: name}, {})
    return [each._replace(template=stamped(each.template, labels, notes), group=group) for each in sets]


def declares_gang(sets: list[PodSet]) -> bool:
    profile = new_profile()
    pods = (profile.decode_pod(msgspec.json.encode(each.template)) for each in sets)
    return any(profile.gang_of(pod, "any") for pod in pods)


def total(sets: Iterable[PodSet]) -> int:
    return sum(each.size for each in sets)
