"""Volcano's Job."""

from shim.model.wire import Count
from shim.offline.manifests.operators.pod_sets import Operator, PodSet, in_group, stamped
from shim.offline.reading.kinds import POD_TEMPLATE
from shim.offline.reading.shapes import Json, record
from shim.plugins.gangs.volcano import ROLE, NetworkTopology

_JOB_NAME, _INDEX = "volcano.sh/job-name", "volcano.sh/task-index"


def _tasks(manifest: Json) -> list[PodSet]:
    name, spec = manifest["metadata"]["name"], manifest["spec"]
    shared = {"schedulerName": spec.get("schedulerName", "volcano"), "priorityClassName": spec.get("priorityClassName")}
    sets, by_role = [], {}
    for number, task in enumerate(spec["tasks"]):
        role, count = task.get("name") or f"default{number}", task.get("replicas", 0)
        template = stamped(task["template"], {_JOB_NAME: name, ROLE: role}, **shared)
        sets.append(PodSet(f"{name}-{role}", count, template, f"spec.tasks[{number}].template", indexes={_INDEX: 0}))
        by_role[role] = task.get("minAvailable", count)
    size = spec.get("minAvailable") or sum(by_role.values())
    passed_on = {key: spec.get(key) for key in ("queue", "networkTopology")}
    return in_group(sets, manifest, name, volcano=True, minMember=size, minTaskMember=by_role, **passed_on)


_SPEC = record(
    "tasks",
    "volumes",
    tasks=[record("template", name=str, replicas=Count, minAvailable=Count, template=POD_TEMPLATE)],
    minAvailable=Count,
    networkTopology=NetworkTopology,
    **dict.fromkeys(("queue", "schedulerName", "priorityClassName"), str),
)
VOLCANO_JOBS = Operator(_SPEC, _tasks, _JOB_NAME)
