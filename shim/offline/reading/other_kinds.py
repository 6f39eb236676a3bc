"""Kinds that are not read: most have no bearing on scheduling, some may make pods, and some are misspelt."""

import unicodedata
from functools import lru_cache

from shim.offline.reading.kinds import all_kinds, group_of, known_kinds, version_fault
from shim.offline.reading.tree import excerpt
from shim.queues.spelling import likely_meant

_OLDEST_GROUPS = ("", "apps", "autoscaling", "batch", "extensions", "policy")
_HARMLESS = (
    *("Binding", "ComponentStatus", "ConfigMap", "ControllerRevision", "Endpoints", "Event", "HorizontalPodAutoscaler"),
    *("Ingress", "NetworkPolicy", "PodSecurityPolicy", "PodTemplate", "Secret", "ServiceAccount"),
)
"""What else those groups hold."""


@lru_cache(maxsize=256)
def misspelling(kind: str, api_version: str) -> str | None:
    """What is wrong, if this looks like a kind that is read. Passing over it would change the answer unseen."""
    group = group_of(api_version)
    if group not in _OLDEST_GROUPS:
        candidates = [known.resource.kind for known in all_kinds() if known.resource.group == group]
    elif kind in _HARMLESS:
        return None
    elif kind in known_kinds():
        return version_fault(known_kinds()[kind], api_version)
    else:
        candidates = [known.resource.kind for known in all_kinds()]
    meant = likely_meant(unicodedata.normalize("NFKC", kind).strip(), candidates)
    return meant and f'there is no kind "{excerpt(kind)}"; did you mean {meant}?'


def may_make_pods(kind: str, api_version: str) -> bool:
    """Any custom resource may, through its operator."""
    group = group_of(api_version)
    if group in _OLDEST_GROUPS:
        return kind not in _HARMLESS
    return not group.endswith(".k8s.io") or kind == "Kustomization"
