"""What happens to a pod, or to what makes pods, on its way in. Pure: a request in, a merge patch or a refusal out."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from shim.model.membership import APP_ID, RECORDED_QUEUE, USER_INFO, USER_LABEL, parse_user_info, stray_queue
from shim.model.pod import DEFAULT_SCHEDULER, Pod
from shim.model.text import printable
from shim.queues import routing
from shim.queues.configmaps import Settings
from shim.queues.placement import Submission
from shim.queues.tree import DEFAULT_CONFIG, QueueConfig
from shim.webhook import bypasses, node_pool
from shim.webhook.identity import RefusedError, Sender, user_info
from shim.webhook.kinds import (
    CUSTOM_RESOURCES,
    POD,
    WORKLOADS,
    Kind,
    Object,
    annotations_of,
    at,
    controller_of,
    decoded,
    kind_of,
    labels_of,
)
from shim.webhook.options import Options

Patch = dict[str, Any]

_OLD_APP_ID = "applicationId"
_SPARK_APP_ID = "spark-app-selector"
_BY_HAND = "cronjob.kubernetes.io/instantiate"
_LONGEST_LABEL = 63


@dataclass(frozen=True, slots=True)
class Review:
    """One request in one namespace, under the settings of that moment."""

    options: Options
    settings: Settings
    sender: Sender
    namespace: str
    namespace_annotations: Mapping[str, str]
    namespace_labels: Mapping[str, str] | None = None
    queues: QueueConfig = DEFAULT_CONFIG
    owner: Object | None = None
    """The object's controller, where `needs_owner` asks for it."""

    def needs_owner(self, obj: Object, old: Object | None) -> bool:
        kind, owner = kind_of(obj), kind_of(controller_of(obj))
        if kind == POD and (old is not None or not self._is_ours(obj, daemon=False)):
            return False
        if self.sender.is_operator(self.settings):
            return owner == POD or owner in CUSTOM_RESOURCES
        return owner == kind == POD and _SPARK_APP_ID in labels_of(obj) and not self._names_us(obj)

    def mutate(self, obj: Object, old: Object | None) -> Patch:
        if (kind := kind_of(obj)) in WORKLOADS:
            return self.workload(kind, obj, old)
        return self.pod(obj, old) if kind == POD else self.custom_resource(obj, old)

    def confirm(self, obj: Object, old: Object | None) -> None:
        """Refuse an object that, after all mutations, still needs ours: that was skipped, or another undid it."""
        patch = self.mutate(obj, old)
        if patch if kind_of(obj) in WORKLOADS else annotations_of(patch):
            raise RefusedError(
                f"the annotation {USER_INFO} was not recorded as it must be: try again, and if that fails, look for "
                "another mutating webhook that changes annotations"
            )

    def warnings(self, obj: Object) -> list[str]:
        """For kubectl to show. The scheduler cannot give them, because it sees only the pods."""
        if (kind := kind_of(obj)) not in WORKLOADS or controller_of(obj):
            return []
        template = at(obj, WORKLOADS[kind])
        stray = self._is_ours(template, daemon=kind[1] == "DaemonSet") and stray_queue(obj, template)
        return [printable(f"this {kind[1]} {stray}")] if stray else []

    def pod(self, pod: Object, old: Object | None) -> Patch:
        if not self._is_ours(pod, daemon=self._is_daemon(pod)):
            return {}
        if old is not None:
            _refuse_edits(pod, old)
            if self._names_us(pod) and pod["spec"].get("nodeName"):
                now = decoded(pod)
                bypasses.refuse_growth(self.queues, self._submission(now), now, decoded(old))
            return {}
        claimed = annotations_of(pod).get(USER_INFO)
        wanted = self._user_info(claimed, pod)
        submission = self._submission(new := decoded(pod))
        if (who := parse_user_info(wanted or "")).user:
            submission = replace(submission, user=who.user, groups=who.groups or ())
        if not (self._names_us(pod) or self._concerns_queues(pod, submission)):
            return {}
        if new.node:
            bypasses.refuse_own_node(self.queues, submission, new)
            if not self._names_us(pod):
                return {}
        annotations = {USER_INFO: wanted} if wanted != claimed else {}
        if RECORDED_QUEUE in annotations_of(pod):  # copied from another pod; only a Binding may write it
            annotations[RECORDED_QUEUE] = None
        patch: Patch = {"metadata": {"annotations": annotations, "labels": self._app_id_labels(pod)}}
        spec = {} if new.node else node_pool.confine(at(pod, ("spec",)), self.options.node_pool)
        if not self._names_us(pod):
            spec["schedulerName"] = self.options.scheduler_names[0]
        return patch | ({"spec": spec} if spec else {})

    def custom_resource(self, obj: Object, old: Object | None) -> Patch:
        """The user goes on the object itself. Its templates are left alone, since no claim in them is believed."""
        claimed, before = annotations_of(obj).get(USER_INFO), annotations_of(old).get(USER_INFO)
        if old is not None and claimed == before:
            return {}
        wanted = (
            before if before and claimed is None and not self.settings.bypass_auth else self._user_info(claimed, obj)
        )
        return {} if wanted == claimed else {"metadata": {"annotations": {USER_INFO: wanted}}}

    def workload(self, kind: Kind, workload: Object, old: Object | None) -> Patch:
        """Pods get their user from the template, since it is a controller that creates them."""
        path, daemon = WORKLOADS[kind], kind[1] == "DaemonSet"
        template, before = at(workload, path), at(old, path)
        claimed = annotations_of(template).get(USER_INFO)
        # A claim is checked outside the chosen namespaces too: a controller would hand it on once its pods are routed.
        concerns_us = self._is_ours(template, daemon=daemon) or (claimed is not None and self._may_be_ours(template))
        if template == before or not concerns_us:
            return {}
        # A Deployment knows its ReplicaSet by an equal template, and would make new ones for ever if we changed it.
        is_replica_set = kind[1] == "ReplicaSet"
        if is_replica_set and self.sender.is_controller(self.settings):
            return {}
        owner = annotations_of(before).get(USER_INFO) if self._may_be_ours(before) else None
        if owner and claimed in (owner, None) and not self.settings.bypass_auth:
            wanted: str | None = owner  # an edit, or `kubectl replace`, keeps the user and so starts no rollout
        elif (
            old is None and kind[1] == "Job" and _BY_HAND in annotations_of(workload) and not self.settings.bypass_auth
        ):
            wanted = self._user_info(None, workload)  # `kubectl create job --from` copies the CronJob's user
        else:
            wanted = self._user_info(claimed, workload)
        if wanted == claimed:
            return {}
        if is_replica_set and controller_of(workload).get("kind") == "Deployment":
            raise RefusedError(
                f"user {self.sender.user} writes a Deployment's ReplicaSet, but does not match "
                "admissionController.accessControl.systemUsers"
            )
        patch: Patch = {"metadata": {"annotations": {USER_INFO: wanted}}}
        for key in reversed(path):
            patch = {key: patch}
        return patch

    def _user_info(self, claimed: str | None, obj: Object) -> str | None:
        """What an operator makes belongs to the submitter of its owner, whatever a template says."""
        owner = self.owner if self.sender.is_operator(self.settings) and not self.settings.bypass_auth else None
        if owner is None:
            # Operators and their tools copy a resource's annotations, also operators that we were not told of.
            copied = kind_of(obj) in CUSTOM_RESOURCES or kind_of(controller_of(obj)) in CUSTOM_RESOURCES
            return user_info(claimed, self.sender, self.settings, self.options, copied=copied)
        guarded = kind_of(owner) != POD or self._names_us(owner)
        return (guarded and annotations_of(owner).get(USER_INFO)) or self.sender.annotation

    def _submission(self, pod: Pod) -> Submission:
        who = pod.membership
        labels, annotations = self.namespace_labels, self.namespace_annotations
        return Submission(who.queue, who.user, who.groups, self.namespace, annotations, namespace_labels=labels)

    def _concerns_queues(self, pod: Object, submission: Submission) -> bool:
        follows_driver = self.owner is not None and self._names_us(self.owner)
        names_app = routing.names_application(pod["metadata"])
        return follows_driver or names_app or routing.concerns_queues(self.queues, submission)

    def _is_daemon(self, pod: Object) -> bool:
        """Anybody can name an owner, so it is the sender that makes a pod a DaemonSet's, or a static pod's mirror."""
        by_controller = self.sender.is_controller(self.settings) or self.sender.is_operator(self.settings)
        return "system:nodes" in self.sender.groups or (by_controller and controller_of(pod).get("kind") == "DaemonSet")

    def _may_be_ours(self, pod: Object) -> bool:
        """Could this scheduler get the pod, under any settings?"""
        is_own = self.namespace == self.options.namespace and routing.OWN_LABEL in labels_of(pod).items()
        if self.namespace == "kube-system" or is_own:
            return False
        return self._names_us(pod) or at(pod, ("spec",)).get("schedulerName") in (None, "", DEFAULT_SCHEDULER)

    def _is_ours(self, pod: Object, *, daemon: bool) -> bool:
        """Will this scheduler get the pod? It gets one that names it in any namespace, routed or not."""
        at_home = self.namespace == self.options.namespace
        routable = routing.is_routable(labels_of(pod), at(pod, ("spec",)), daemon=daemon, at_home=at_home)
        return self._may_be_ours(pod) and (self._names_us(pod) or (routable and self._is_routed()))

    def _names_us(self, pod: Object) -> bool:
        return at(pod, ("spec",)).get("schedulerName") in self.options.scheduler_names

    def _is_routed(self) -> bool:
        return routing.is_routed(self.settings, self.namespace, self.namespace_annotations)

    def _app_id_labels(self, pod: Object) -> dict[str, str]:
        settings = self.settings
        if any(map(labels_of(pod).get, (APP_ID, _OLD_APP_ID, _SPARK_APP_ID))) or annotations_of(pod).get(APP_ID):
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
        if annotations_of(pod).get(key) != annotations_of(old).get(key):
            raise RefusedError(f"the annotation {key} of a pod cannot be changed")
    if not annotations_of(pod).get(USER_INFO) and labels_of(pod).get(USER_LABEL) != labels_of(old).get(USER_LABEL):
        raise RefusedError(f"the label {USER_LABEL} names this pod's user, and cannot be changed")
