"""Which of kube-scheduler's pods the webhook hands to this scheduler. A dry run follows the same rule."""

from collections.abc import Mapping
from typing import Any

from shim.model.membership import APP_ID, MIN_MEMBERS, VOLCANO_GROUP, YUNIKORN, parse_flag
from shim.model.pod import DEFAULT_SCHEDULER
from shim.queues.configmaps import Settings
from shim.queues.go_syntax import Regex
from shim.queues.placement import RejectedError, Submission, place, selects_namespace
from shim.queues.tree import QueueConfig

OWN_LABEL = ("app.kubernetes.io/name", "shim-scheduler")
_YUNIKORN_LABEL = ("app", "yunikorn")
_ENABLE = "enableYuniKorn"


def is_routable(labels: Mapping[str, str], spec: Mapping[str, Any], *, daemon: bool, at_home: bool) -> bool:
    """Apart from any `nodeName`. Anybody can write a label, so one exempts only `at_home`: in our own namespace."""
    is_scheduler = at_home and (OWN_LABEL in labels.items() or _YUNIKORN_LABEL in labels.items())
    return (
        (spec.get("schedulerName") or DEFAULT_SCHEDULER) == DEFAULT_SCHEDULER
        and not (daemon or spec.get("workloadRef"))  # only kube-scheduler implements that
        and not is_scheduler  # no scheduler waits for another
    )


def names_application(metadata: Mapping[str, Any]) -> bool:
    """Or a gang that kube-scheduler would split. Such a pod may leave the queue to its first pod or its PodGroup."""
    notes = metadata.get("annotations") or ()
    return APP_ID in (metadata.get("labels") or ()) or any(key in notes for key in (APP_ID, VOLCANO_GROUP, MIN_MEMBERS))


def concerns_queues(config: QueueConfig, submission: Submission) -> bool:
    """False for a pod that the queues say nothing about, such as monitoring's. Routed, it would only be rejected."""
    if submission.queue or parse_flag(submission.namespace_annotations.get(f"{YUNIKORN}namespace.{_ENABLE}", "")):
        return True
    try:
        place(config, submission, config.kept)
    except RejectedError as error:
        # A tenant must not get away from its queue by naming none.
        return error.refused or is_bound(config, submission.namespace, submission.namespace_labels)
    return True


def is_bound(config: QueueConfig, namespace: str, labels: Mapping[str, str] | None) -> bool:
    """Some queue's `submit.namespaces` selects the namespace, which makes it a tenant's."""
    selectors = (queue.namespaces for queue in config.queues.values())
    return any(each.requirements and selects_namespace(each, namespace, labels) for each in selectors)


def is_routed(settings: Settings, namespace: str, annotations: Mapping[str, str]) -> bool:
    included, excluded = settings.process_namespaces, settings.bypass_namespaces
    return namespace != "kube-system" and is_chosen(namespace, annotations, _ENABLE, included, excluded)


def is_chosen(
    namespace: str, annotations: Mapping[str, str], key: str, included: tuple[Regex, ...], excluded: tuple[Regex, ...]
) -> bool:
    """The namespace's own annotation `namespace.KEY` wins over the lists. One that cannot be read chooses nothing."""
    if override := annotations.get(f"{YUNIKORN}namespace.{key}"):
        return bool(parse_flag(override))
    listed = not included or any(regex.matches(namespace) for regex in included)
    return listed and not any(regex.matches(namespace) for regex in excluded)
