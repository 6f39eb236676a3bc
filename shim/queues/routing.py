"""Which of kube-scheduler's pods the webhook hands to this scheduler. A dry run follows the same rule."""

from collections.abc import Mapping
from typing import Any

from shim.model.membership import YUNIKORN, parse_flag
from shim.model.pod import DEFAULT_SCHEDULER
from shim.queues.configmaps import Settings
from shim.queues.go_syntax import Regex

OWN_LABEL = ("app.kubernetes.io/name", "shim-scheduler")
_YUNIKORN_LABEL = ("app", "yunikorn")
# A pod with one of these has its node already, or needs what only kube-scheduler implements.
_NOT_FOR_US = ("nodeName", "resourceClaims", "schedulingGroup", "workloadRef")


def is_routable(labels: Mapping[str, str], spec: Mapping[str, Any], *, daemon: bool) -> bool:
    return (
        (spec.get("schedulerName") or DEFAULT_SCHEDULER) == DEFAULT_SCHEDULER
        and not (daemon or any(map(spec.get, _NOT_FOR_US)))
        and not (OWN_LABEL in labels.items() or _YUNIKORN_LABEL in labels.items())  # no scheduler waits for another
    )


def is_routed(settings: Settings, namespace: str, annotations: Mapping[str, str]) -> bool:
    included, excluded = settings.process_namespaces, settings.bypass_namespaces
    return namespace != "kube-system" and is_chosen(namespace, annotations, "enableYuniKorn", included, excluded)


def is_chosen(
    namespace: str, annotations: Mapping[str, str], key: str, included: tuple[Regex, ...], excluded: tuple[Regex, ...]
) -> bool:
    """The namespace's own annotation `namespace.KEY` wins over the lists. One that cannot be read chooses nothing."""
    if override := annotations.get(f"{YUNIKORN}namespace.{key}"):
        return bool(parse_flag(override))
    listed = not included or any(regex.matches(namespace) for regex in included)
    return listed and not any(regex.matches(namespace) for regex in excluded)
