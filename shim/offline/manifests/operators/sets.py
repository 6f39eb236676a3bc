"""JobSet and LeaderWorkerSet. They make no PodGroup unless a Job asks for one, so their templates declare any gang."""

from collections.abc import Iterator

from shim.model.wire import Count
from shim.offline.manifests.controllers import job_labels, job_size, native_group
from shim.offline.manifests.operators.pod_sets import Operator, PodSet, child, stamped
from shim.offline.manifests.replica_labels import COMPLETION_INDEX
from shim.offline.manifests.workload import dig, planned_uid
from shim.offline.reading.kinds import JOB_SPEC, POD_TEMPLATE
from shim.offline.reading.shapes import Json, record
from shim.plugins.gangs.workload import JOB_SET, LEADER_WORKER_SET

_WORKER_INDEX = f"{LEADER_WORKER_SET}worker-index"


def _jobs(manifest: Json) -> Iterator[PodSet]:
    name = manifest["metadata"]["name"]
    for number, replicated in enumerate(manifest["spec"]["replicatedJobs"]):
        spec, path = replicated["template"]["spec"], f"spec.replicatedJobs[{number}].template.spec.template"
        for index in range(replicated.get("replicas", 1) if job_size(spec) else 0):
            job = child(manifest, "batch/v1", "Job", f"{name}-{replicated['name']}-{index}")
            own = {"jobset-name": name, "jobset-uid": planned_uid(manifest), "restart-attempt": "0"}
            own |= {"replicatedjob-name": replicated["name"], "job-index": str(index)}
            labels = {JOB_SET + key: value for key, value in own.items()} | job_labels(job)
            group = native_group(job, spec)
            template = stamped(
                spec.get("template"), labels, schedulingGroup=group and {"podGroupName": group["metadata"]["name"]}
            )
            indexes = {COMPLETION_INDEX: 0} if spec.get("completionMode", "Indexed") == "Indexed" else {}
            yield PodSet(job["metadata"]["name"], job_size(spec), template, path, job, group, indexes)


def _groups(manifest: Json) -> Iterator[PodSet]:
    name, templates = manifest["metadata"]["name"], manifest["spec"]["leaderWorkerTemplate"]
    leader = "leaderTemplate" if "leaderTemplate" in templates else "workerTemplate"
    roles = ("leader", leader, 1), ("worker", "workerTemplate", max(templates.get("size", 1) - 1, 0))
    for index in range(manifest["spec"].get("replicas", 1)):
        own = {"name": name, "group-index": str(index), "group-key": f"{name}-{index}"}
        labels = {LEADER_WORKER_SET + key: value for key, value in own.items()}
        for role, key, count in roles:
            template = stamped(dig(templates, key), labels | ({_WORKER_INDEX: "0"} if role == "leader" else {}))
            indexes = {_WORKER_INDEX: 1} if role == "worker" else {}
            yield PodSet(f"{name}-{index}-{role}", count, template, f"spec.leaderWorkerTemplate.{key}", indexes=indexes)


_REPLICATED_JOB = record("name template", name=str, replicas=Count, template=record("spec", spec=JOB_SPEC))
_TEMPLATES = record("workerTemplate", size=Count, leaderTemplate=POD_TEMPLATE, workerTemplate=POD_TEMPLATE)

JOB_SETS = Operator(record("replicatedJobs", replicatedJobs=[_REPLICATED_JOB]), _jobs, f"{JOB_SET}jobset-name")
LEADER_WORKER_SETS = Operator(
    record("leaderWorkerTemplate", replicas=Count, leaderWorkerTemplate=_TEMPLATES), _groups, f"{LEADER_WORKER_SET}name"
)
