"""Whether each webhook that is registered has replicas to answer, and whether users are believed without one."""

import asyncio
from collections.abc import Sequence

from shim.doctor.cluster import Cluster, not_in_a_file
from shim.doctor.findings import Finding, Status, UncheckedError
from shim.doctor.installations import Installation
from shim.doctor.replicas import is_ready, replicas, trouble
from shim.model.resources import SERVICES, Resource
from shim.offline.display.page import count
from shim.offline.reading.shapes import Json

MUTATING, VALIDATING = (
    Resource(kind, "admissionregistration.k8s.io/v1", f"{kind.lower()}s", False)
    for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
)
_OURS, _YUNIKORNS = ".admission.shim-scheduler", "admission-webhook.yunikorn."


async def check_webhook(cluster: Cluster, installations: Sequence[Installation]) -> Finding:
    if not cluster.is_live:
        raise not_in_a_file("the webhooks")
    mutating, validating = await asyncio.gather(cluster.objects(MUTATING), cluster.objects(VALIDATING))
    hooks, guards = _hooks([*mutating, *validating]), _hooks(validating)
    if any("service" not in hook["clientConfig"] for hook in hooks):
        raise UncheckedError("the webhook is called by a URL, so its replicas are unknown")
    ready = 0
    for namespace, name in sorted(set(map(_service_of, hooks))):
        service = await cluster.find(SERVICES.within(namespace), name)
        selector = service and service["spec"].get("selector")
        pods = await replicas(cluster, namespace, selector) if selector else []
        if not any(map(is_ready, pods)):
            return Finding(
                Status.FAILED,
                f"no replica of {namespace}/{name} is ready, so new pods that name its scheduler are refused",
                f"See kubectl -n {namespace} describe pods. To let pods in meanwhile, upgrade with "
                "admission.enabled=false. If the release is gone, delete its two webhook configurations.",
                tuple(filter(None, map(trouble, pods))) if service else ("its Service does not exist",),
            )
        ready += sum(map(is_ready, pods))
    if bare := tuple(dict.fromkeys(hook["name"] for hook in hooks if not hook["clientConfig"].get("caBundle"))):
        advice = "A replica writes the caBundle, and logs why it cannot. Have Argo CD or Flux ignore that field."
        return Finding(Status.FAILED, "the API server has no certificate by which to trust the webhook", advice, bare)
    guarded = {_service_of(hook)[0] for hook in guards}
    for each in installations:
        if each.record.trust_user_info and each.record.namespace not in guarded:
            if any(hook["name"].startswith(_YUNIKORNS) for body in mutating for hook in body.get("webhooks") or ()):
                raise UncheckedError(f"{each.name} relies on YuniKorn's webhook to guard the users that pods name")
            return Finding(
                Status.FAILED,
                f"{each.name} believes the user that a pod names, but no webhook guards it: anybody can be anybody",
                "Upgrade with admission.enabled=true, or take --trust-user-info away.",
            )
    if hooks:
        return Finding(Status.OK, f"it is registered with its certificate, and has {count(ready, 'ready replica')}")
    return Finding(Status.OK, "none is installed, so a pod's user is its service account")


def _hooks(configurations: list[Json]) -> list[Json]:
    return [hook for body in configurations for hook in body.get("webhooks") or () if hook["name"].endswith(_OURS)]


def _service_of(hook: Json) -> tuple[str, str]:
    service = hook["clientConfig"]["service"]
    return service["namespace"], service["name"]
