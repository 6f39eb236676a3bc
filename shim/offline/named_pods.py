"""The pods that `shim explain` and `shim consolidate` are asked about, by their own names or by their jobs'."""

from collections.abc import Hashable

from shim.model.grouping import grouped
from shim.model.pod import Pod
from shim.offline.scenario import Scenario
from shim.views.job_names import NoSuchJobError, pods_of

_INDEX_LABELS = ("-index", "/pod-name")
"""How the labels end by which controllers tell one replica from the next."""


def named_pods(scenario: Scenario, names: list[str]) -> dict[str, list[Pod]]:
    """The key of each pod to judge, and the other replicas that it stands for.

    A pod's name wins over a job's. A job is judged by its waiting pods or, if none waits, by its oldest.
    """
    pods = [*scenario.pods, *(pod for each in scenario.manifests for pod in each.pods)]
    known, found = {pod.key for pod in pods}, dict[str, list[Pod]]()
    for name in names:
        if (key := name if "/" in name else f"{scenario.namespace}/{name}") in known:
            found.setdefault(key, [])
            continue
        try:
            replicas = grouped((_template(scenario, pod), pod) for pod in _of_job(scenario, name, pods))
            found |= {first.key: others for first, *others in replicas.values()}
        except NoSuchJobError as error:
            is_pods_name = key.partition("/")[0] in {scenario.namespace, *(pod.namespace for pod in pods)}
            if not is_pods_name or (error.meant and not any(error.meant == pod.name for pod in pods)):
                raise
            found[key] = []  # it is refused as a pod's name, with the one that may be meant
    return {key: [pod for pod in others if pod.key not in found] for key, others in found.items()}


def _of_job(scenario: Scenario, name: str, pods: list[Pod]) -> list[Pod]:
    found = pods_of(name, scenario.namespace, (pod for pod in pods if not (pod.finished or pod.deleting)))
    members = [pod for pod in found if not pod.membership.placeholder] or found
    return [pod for pod in members if not pod.node] or members[:1]


def _template(scenario: Scenario, pod: Pod) -> Hashable:
    """Equal for one controller's pods that differ only in their index."""
    if not pod.owner or pod.nominated or pod.claims or pod.uid in scenario.titles:
        return pod.uid
    labels = frozenset(label for label in pod.labels.items() if not label[0].endswith(_INDEX_LABELS))
    spec = pod.signature, pod.scheduler, pod.priority, pod.gated, pod.run_time, pod.scheduling_group
    return pod.owner, labels, pod.membership, pod.annotations, spec
