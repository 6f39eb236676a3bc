"""What happens to a pod or a workload on its way in. Pure: a request in, a merge patch or a refusal out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from shim.model.membership import APP_ID, RECORDED_QUEUE, USER_INFO, USER_LABEL
from shim.model.pod import DEFAULT_SCHEDULER
from shim.queues import routing
from shim.queues.configmaps import Settings
from shim.webhook.identity import RefusedError, Sender, user_info
from shim.webhook.options import Options

Object = Mapping[str, Any]
Patch = dict[str, Any]

_TEMPLATE = ("spec", "template")
WORKLOADS = {
    ("", "replicationcontrollers"): _TEMPLATE,
    ("apps", "daemonsets"): _TEMPLATE,
    ("apps", "deployments"): _TEMPLATE,
    ("apps", "replicasets"): _TEMPLATE,
    ("apps", "statefulsets"): _TEMPLATE,
    ("batch", "jobs"): _TEMPLATE,
    ("batch", "cronjobs"): ("spec", "jobTemplate", *_TEMPLATE),
}
"""Every kind whose pods a built-in controller makes, with the way to its pod template."""

_OLD_APP_ID = "applicationId"
_LONGEST_LABEL = 63


@dataclass(frozen=True, slots=True)
class Review:
    """One request in one namespace, under the settings of that moment."""

    options: Options
    settings: Settings
    sender: Sender
    namespace: str
    namespace_annotations: Mapping[str, str]

    def pod(self, pod: Object, old: Object | None) -> Patch:
        if not self._is_ours(pod, daemon=_is_owned_by("DaemonSet", pod)):
            return {}
        if old is not None:
            _refuse_edits(pod, old)
            return {}
        claimed = _annotations(pod).get(USER_INFO)
        wanted = user_info(claimed, self.sender, self.settings, self.options)
        annotations = {USER_INFO: wanted} if wanted != claimed else {}
        if RECORDED_QUEUE in _annotations(pod):  # copied from another pod; only a Binding may write it
            annotations[RECORDED_QUEUE] = None
        patch: Patch = {"metadata": {"annotations": annotations, "labels": self._app_id_labels(pod)}}
        if not self._names_us(pod):
            patch["spec"] = {"schedulerName": self.options.scheduler_names[0]}
        return patch

    def workload(self, kind: tuple[str, str], workload: Object, old: Object | None) -> Patch:
        """Pods get their user from the template, since it is a controller that creates them."""
        path, daemon = WORKLOADS[kind], kind[1] == "daemonsets"
        template, before = _at(workload, path), _at(old, path)
        claimed = _annotations(template).get(USER_INFO)
        # A claim is checked outside the chosen namespaces too: a controller would hand it on once its pods are routed.
        concerns_us = self._is_ours(template, daemon=daemon) or (claimed is not None and self._may_be_ours(template))
        if template == before or not concerns_us:
            return {}
        # A Deployment knows its ReplicaSet by an equal template, and would make new ones for ever if we changed it.
        is_replica_set = kind[1] == "replicasets"
        if is_replica_set and self.sender.is_controller(self.settings):
            return {}
        owner = _annotations(before).get(USER_INFO) if self._may_be_ours(before) else None
        if owner and claimed in (owner, None) and not self.settings.bypass_auth:
            wanted: str | None = owner  # an edit, or `kubectl replace`, keeps the user and so starts no rollout
        else:
            wanted = user_info(claimed, self.sender, self.settings, self.options)
        if wanted == claimed:
            return {}
        if is_replica_set and _is_owned_by("Deployment", workload):
            raise RefusedError(
                f"user {self.sender.user} writes a Deployment's ReplicaSet, but does not match "
                "admissionController.accessControl.systemUsers"
            )
        patch: Patch = {"metadata": {"annotations": {USER_INFO: wanted}}}
        for key in reversed(path):
            patch = {key: patch}
        return patch

    def confirm(self, kind: tuple[str, str], obj: Object, old: Object | None) -> None:
        """Refuse an object that, after all mutations, still needs ours: that was skipped, or another undid it."""
        if self.workload(kind, obj, old) if kind in WORKLOADS else _annotations(self.pod(obj, old)):
            raise RefusedError(
                f"the annotation {USER_INFO} was not recorded as it must be: try again, and if that fails, look for "
                "another mutating webhook that changes annotations"
            )

    def _may_be_ours(self, pod: Object) -> bool:
        """Could this scheduler get the pod, under any settings?"""
        is_own = self.namespace == self.options.namespace and routing.OWN_LABEL in _labels(pod).items()
        if self.namespace == "kube-system" or is_own:
            return False
        return self._names_us(pod) or _at(pod, ("spec",)).get("schedulerName") in (None, "", DEFAULT_SCHEDULER)

    def _is_ours(self, pod: Object, *, daemon: bool) -> bool:
        """Will this scheduler get the pod? It gets one that names it in any namespace, routed or not."""
        routable = routing.is_routable(_labels(pod), _at(pod, ("spec",)), daemon=daemon)
        return self._may_be_ours(pod) and (self._names_us(pod) or (routable and self._is_routed()))

    def _names_us(self, pod: Object) -> bool:
        return _at(pod, ("spec",)).get("schedulerName") in self.options.scheduler_names

    def _is_routed(self) -> bool:
        return routing.is_routed(self.settings, self.namespace, self.namespace_annotations)

    def _app_id_labels(self, pod: Object) -> dict[str, str]:
        settings = self.settings
        if any(map(_labels(pod).get, (APP_ID, _OLD_APP_ID, "spark-app-selector"))) or _annotations(pod).get(APP_ID):
            return {}
        lists = settings.label_namespaces, settings.no_label_namespaces
        labelled = routing.is_chosen(self.namespace, self.namespace_annotations, "generateAppId", *lists)
        if not (labelled and self._is_routed()):
            return {}
        # A new pod has no UID yet: the scheduler puts it in place of the suffix.
        unique = settings.generate_unique_app_id
        app_id = f"{self.namespace[:26]}-uniqueautogen" if unique else f"yunikorn-{self.namespace}-autogen"
        # Cut short, it could merge two namespaces or be no label at all. The scheduler makes up the same id, whole.
        return {APP_ID: app_id, _OLD_APP_ID: app_id} if len(app_id) <= _LONGEST_LABEL else {}


def _refuse_edits(pod: Object, old: Object) -> None:
    for key in (USER_INFO, RECORDED_QUEUE):
        if _annotations(pod).get(key) != _annotations(old).get(key):
            raise RefusedError(f"the annotation {key} of a pod cannot be changed")
    if not _annotations(pod).get(USER_INFO) and _labels(pod).get(USER_LABEL) != _labels(old).get(USER_LABEL):
        raise RefusedError(f"the label {USER_LABEL} names this pod's user, and cannot be changed")


def _at(obj: Object | None, path: tuple[str, ...]) -> Object:
    found = obj or {}
    for key in path:
        found = found.get(key) or {}
    return found


def _labels(obj: Object) -> Mapping[str, str]:
    return _at(obj, ("metadata", "labels"))


def _annotations(obj: Object) -> Mapping[str, str]:
    return _at(obj, ("metadata", "annotations"))


def _is_owned_by(kind: str, obj: Object) -> bool:
    return any(owner.get("kind") == kind for owner in _at(obj, ("metadata",)).get("ownerReferences") or ())
