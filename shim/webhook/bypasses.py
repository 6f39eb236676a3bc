"""Ways to get room without asking the scheduler: a pod that names its node, and one that grows in place.

The webhook does not know what a queue uses. So it refuses these wherever they could pass a limit, and only there.
"""

from collections.abc import Iterable, Mapping

from shim.model.flavor_keys import resource_of
from shim.model.pod import Pod
from shim.queues.draining import placed_in
from shim.queues.placement import RejectedError, Submission, place
from shim.queues.properties import NODES_SELECTOR, QUEUE_STATE
from shim.queues.tree import QueueConfig
from shim.webhook.identity import RefusedError


def refuse_own_node(config: QueueConfig, submission: Submission, pod: Pod) -> None:
    try:
        path = place(config, submission, config.kept)
    except RejectedError as error:
        raise RefusedError(f"a pod with a nodeName would start although {error}") from None
    asked = {resource for resource, _ in pod.signature.requests}
    passed = _limits_on(asked, config, submission, path)
    for queue in config.resolve_lineage(path, submission.namespace_annotations):
        binds = {
            "limits": queue.fault,
            "maxapplications": queue.max_applications,
            NODES_SELECTOR: queue.nodes.requirements,
            QUEUE_STATE: queue.state != "open",
        }
        passed += [f"the {name} of {queue.path}" for name, is_set in binds.items() if is_set]
    for queue in config.queues.values():  # kube-scheduler's pods are never evicted for one
        passed += [f"the guarantee of {name} in {queue.path}" for name in _named(asked, queue.guaranteed)]
    if passed:
        raise RefusedError(
            f"a pod with a nodeName skips the scheduler, and so {passed[0]}; "
            "choose the node with a nodeSelector on kubernetes.io/hostname"
        )


def refuse_growth(config: QueueConfig, submission: Submission, pod: Pod, old: Pod) -> None:
    before = dict(old.signature.requests)
    if grown := {resource for resource, size in pod.signature.requests if size > before.get(resource, 0)}:
        path = pod.membership.recorded_queue or placed_in(config, submission, config.kept)
        if passed := _limits_on(grown, config, submission, path):
            raise RefusedError(f"a pod that grows in place could pass {passed[0]}; replace it with a larger one")


def _limits_on(resources: set[str], config: QueueConfig, submission: Submission, path: str) -> list[str]:
    bounds = [(each.path, each.max) for each in config.resolve_lineage(path, submission.namespace_annotations)]
    limits = config.limits(path, submission.user, submission.groups)
    bounds += [(f"{each.account} in {each.queue}", each.max) for each in limits]
    return [f"the max of {name} for {whose}" for whose, most in bounds for name in _named(resources, most)]


def _named(resources: set[str], amounts: Mapping[str, int]) -> Iterable[str]:
    return (key for key in amounts if resource_of(key) in resources)
