"""Kinds that are not read: most have no bearing on scheduling, some may make pods, and some are slips of the pen."""

import unicodedata
from functools import lru_cache

from shim.offline.reading.conform import closest
from shim.offline.reading.kinds import BY_NAME, KINDS, group_of
from shim.offline.reading.tree import excerpt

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
        candidates = [known.name for known in KINDS if group_of(known.api_version) == group]
    elif kind in _HARMLESS:
        return None
    elif kind in BY_NAME:
        return f"a {kind} has apiVersion {BY_NAME[kind].api_version}, not {excerpt(api_version)}"
    else:
        candidates = list(BY_NAME)
    meant = closest(unicodedata.normalize("NFKC", kind).strip(), candidates)
    return meant and f'there is no kind "{excerpt(kind)}"; did you mean {meant}?'


def may_make_pods(kind: str, api_version: str) -> bool:
    """Any custom resource may, through its operator."""
    group = group_of(api_version)
    if group in _OLDEST_GROUPS:
        return kind not in _HARMLESS
    return not group.endswith(".k8s.io") or kind == "Kustomization"
