"""The pods that `shim explain` and `shim consolidate` are asked about, by their own names or by their jobs'."""

from shim.model.pod import Pod
from shim.offline.scenario import Scenario
from shim.views.job_names import NoSuchJobError, pods_of


def pod_keys(scenario: Scenario, names: list[str]) -> list[str]:
    """A pod's name wins over a job's. A job stands for its waiting pods or, if none waits, for its oldest."""
    pods = [*scenario.pods, *(pod for each in scenario.manifests for pod in each.pods)]
    known, keys = {pod.key for pod in pods}, list[str]()
    for name in names:
        key = name if "/" in name else f"{scenario.namespace}/{name}"
        try:
            keys += [key] if key in known else [pod.key for pod in _of_job(scenario, name, pods)]
        except NoSuchJobError as error:
            is_pods_name = key.partition("/")[0] in {scenario.namespace, *(pod.namespace for pod in pods)}
            if not is_pods_name or (error.meant and not any(error.meant == pod.name for pod in pods)):
                raise
            keys.append(key)  # it is refused as a pod's name, with the one that may be meant
    return keys


def _of_job(scenario: Scenario, name: str, pods: list[Pod]) -> list[Pod]:
    found = pods_of(name, scenario.namespace, (pod for pod in pods if not (pod.finished or pod.deleting)))
    members = [pod for pod in found if not pod.membership.placeholder] or found
    return [pod for pod in members if not pod.node] or members[:1]
