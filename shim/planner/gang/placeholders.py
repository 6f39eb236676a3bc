"""The pods that stand in for gang members who are declared but do not exist yet."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count, islice
from typing import Any

import msgspec

from shim.framework.gang import Gang
from shim.framework.settings import PlaceholderStyle
from shim.model import membership
from shim.model.objects import ResourceQuota
from shim.model.pod import Pod
from shim.model.quantity import CLASS_RESOURCE, CPU, MEMORY, amount, is_extended
from shim.model.task_groups import TaskGroup

MAX_BYTES = 16 * 1024
_DECLARATION_BYTES = 4096
"""A declaration up to this size is copied, so that the gang outlasts its first pod."""
_NOBODY = 65535
_DO_NOT_DISRUPT = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true"}


def placeholders_for(
    gang: Gang, missing: Counter[str], style: PlaceholderStyle, quotas: list[ResourceQuota]
) -> Iterator[dict[str, Any]]:
    """Names follow from the gang, so a creation that is repeated after a restart makes no second pod."""
    assert gang.declarer is not None
    owner, taken = gang.declarer.pod, {member.pod.name for member in gang.members}
    raisable = [resource for resource in (CPU, MEMORY) if _may_raise(resource, gang, missing, quotas)]
    for group in gang.groups:
        digest = hashlib.sha256(f"{owner.uid} {group.name}".encode()).hexdigest()[:8]
        stem = f"tg-{_slug(owner.membership.app_id or owner.name, 24)}-{_slug(group.name, 18)}-{digest}"
        names = (name for number in count() if (name := f"{stem}-{number}") not in taken)
        metadata, spec = _metadata(gang, owner, group), _spec(gang, owner, group, style, raisable)
        for name in islice(names, missing[group.name]):
            yield {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, **metadata}, "spec": spec}


def oversized(gang: Gang, style: PlaceholderStyle) -> str:
    """Why the gang gets no placeholders, if a small pod would have much stored through them."""
    assert gang.declarer is not None
    for group in gang.groups:
        parts = _metadata(gang, gang.declarer.pod, group), _spec(gang, gang.declarer.pod, group, style, [CPU])
        if len(msgspec.json.encode(parts)) > MAX_BYTES:
            return f"the placeholders of {group.name[:80]!r} would be over the limit of {MAX_BYTES // 1024} KiB each"
    return ""


def _slug(text: str, length: int) -> str:
    return re.sub("[^a-z0-9]+", "-", text.lower())[:length].strip("-") or "x"


def _metadata(gang: Gang, owner: Pod, group: TaskGroup) -> dict[str, Any]:
    who = owner.membership
    annotations = {
        membership.APP_ID: who.app_id,
        membership.QUEUE: who.queue,
        membership.USER_INFO: json.dumps({"user": who.user, "groups": who.groups}),
        membership.PLACEHOLDER: "true",
        membership.PLACEHOLDER_OF: gang.key.name,
        membership.TASK_GROUP_NAME: group.name,
        membership.TASK_GROUPS: who.task_groups if len(who.task_groups) <= _DECLARATION_BYTES else "",
        membership.GANG_PARAMETERS: who.gang_parameters,
    }
    return {
        "namespace": owner.namespace,
        "labels": {**(group.labels or {}), membership.PLACEHOLDER: "true"},
        "annotations": {**(group.annotations or {}), **_DO_NOT_DISRUPT, **{k: v for k, v in annotations.items() if v}},
        # `kubectl drain` refuses to evict a pod that has no controller.
        "ownerReferences": [
            {"apiVersion": "v1", "kind": "Pod", "name": owner.name, "uid": owner.uid, "controller": True}
        ],
    }


def _may_raise(resource: str, gang: Gang, missing: Counter[str], quotas: list[ResourceQuota]) -> bool:
    """Whether the quotas have room for limits that are one unit above the requests."""
    wanted = sum(
        (amount(resource, each.min_resource.get(resource, 0)) + 1) * missing[each.name] for each in gang.groups
    )
    return all(wanted <= left for quota in quotas for name, left in quota.limits_left if name == resource)


def _resources(gang: Gang, owner: Pod, group: TaskGroup, raisable: list[str]) -> dict[str, dict[str, str]]:
    """Guaranteed only if the group's members get exclusive CPUs. Until one of them exists, the owner stands for them.

    Otherwise one limit is a little higher. Leaving it out would not do: a ResourceQuota may demand one.
    """
    requests = {name: str(quantity) for name, quantity in group.min_resource.items()}
    real = (each.pod for each in gang.members if not each.pod.membership.placeholder)
    member = next((pod for pod in real if pod.membership.task_group == group.name), owner)
    raised = next((resource for resource in raisable if resource in requests), None)
    if not raised or CPU not in requests or any(each.cpus for each in member.signature.numa_request.containers):
        return {"requests": requests, "limits": requests}
    limit = f"{amount(raised, requests[raised]) + 1}{'m' if raised == CPU else ''}"
    return {"requests": requests, "limits": requests | {raised: limit}}


def _claim_templates(gang: Gang, group: TaskGroup) -> Sequence[str]:
    """Those that the group names, or else a member's, unless `minResource` has devices that stand for them."""
    if group.resource_claims is not None:
        return [each.resource_claim_template_name for each in group.resource_claims]
    real = (each.pod for each in gang.members if not each.pod.membership.placeholder)
    if (member := next((pod for pod in real if pod.membership.task_group == group.name), None)) is None:
        return ()
    devices = (name for name in group.min_resource if is_extended(name) or name.startswith(CLASS_RESOURCE))
    return member.claim_templates if all(map(member.signature.request, devices)) else ()


def _spec(gang: Gang, owner: Pod, group: TaskGroup, style: PlaceholderStyle, raisable: list[str]) -> dict[str, Any]:
    container = {
        "name": "pause",
        "image": style.image,
        "resources": _resources(gang, owner, group, raisable),
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    security = {
        "runAsNonRoot": True,
        "runAsUser": style.user or _NOBODY,
        "runAsGroup": style.group or _NOBODY,
        "fsGroup": style.fs_group,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    templates = enumerate(_claim_templates(gang, group))
    spec = {
        "schedulerName": owner.scheduler,
        "serviceAccountName": owner.service_account,
        "priorityClassName": owner.priority_class or None,
        "containers": [container],
        "securityContext": {key: value for key, value in security.items() if value is not None},
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 0,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "imagePullSecrets": [{"name": name} for name in owner.pull_secrets] or None,
        "resourceClaims": [{"name": f"claim-{i}", "resourceClaimTemplateName": name} for i, name in templates] or None,
        "nodeSelector": group.node_selector,
        "tolerations": group.tolerations,
        "affinity": group.affinity,
        "topologySpreadConstraints": group.topology_spread_constraints,
    }
    return {key: value for key, value in spec.items() if value is not None}
