"""RayCluster and RayJob."""

from shim.model.membership import APP_ID, QUEUE
from shim.model.sizing import WireResources
from shim.model.wire import Count
from shim.offline.manifests.operators.pod_sets import Operator, PodSet, child, declares_gang, in_group, stamped, total
from shim.offline.manifests.workload import dig
from shim.offline.reading.kinds import POD_TEMPLATE
from shim.offline.reading.shapes import Json, record

_CLUSTER = "ray.io/cluster"
_VOLCANO_QUEUE = "volcano.sh/queue-name"
_AUTOSCALER = {"limits": {"cpu": "500m", "memory": "512Mi"}}
_SUBMITTER = {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}


def _cluster(manifest: Json, spec: Json, path: str) -> list[PodSet]:
    name, labels = manifest["metadata"]["name"], manifest["metadata"].get("labels", {})
    passed_on = {_CLUSTER: name} | {key: labels[key] for key in (APP_ID, QUEUE) if key in labels}
    head = stamped(spec["headGroupSpec"]["template"], passed_on | {"ray.io/node-type": "head"})
    if (scales := spec.get("enableInTreeAutoscaling")) and head["spec"].get("containers"):
        resources = dig(spec, "autoscalerOptions", "resources") or _AUTOSCALER
        head["spec"]["containers"] = [*head["spec"]["containers"], {"name": "autoscaler", "resources": resources}]
    sets, least = [PodSet(f"{name}-head", 1, head, f"{path}.headGroupSpec.template")], 1
    for number, group in enumerate(spec.get("workerGroupSpecs", ())):
        hosts, fewest = 0 if group.get("suspend") else group.get("numOfHosts", 1), group.get("minReplicas", 0)
        replicas = max(group.get("replicas", 0), fewest)
        count = min(replicas, group.get("maxReplicas", replicas)) * hosts
        own = {"ray.io/node-type": "worker", "ray.io/group": group["groupName"]}
        template, where = stamped(group["template"], passed_on | own), f"{path}.workerGroupSpecs[{number}].template"
        sets.append(PodSet(f"{name}-{group['groupName']}-worker", count, template, where))
        least += min(fewest * hosts, count)
    queue = labels.get(_VOLCANO_QUEUE)
    if not (queue or "ray.io/gang-scheduling-enabled" in labels) or declares_gang(sets):
        return sets
    group_name, size = f"ray-{name}-pg" if queue else name, least if scales else total(sets)
    return in_group(sets, manifest, group_name, volcano=bool(queue), minMember=size, queue=queue)


def _job(manifest: Json) -> list[PodSet]:
    """With a `clusterSelector`, the job goes to a cluster that runs already."""
    spec, name = manifest["spec"], manifest["metadata"]["name"]
    own_cluster = "rayClusterSpec" in spec and not spec.get("clusterSelector")
    sets = _cluster(manifest, spec["rayClusterSpec"], "spec.rayClusterSpec") if own_cluster else []
    if spec.get("submissionMode", "K8sJobMode") == "K8sJobMode":
        default = {"spec": {"containers": [{"name": "ray-job-submitter", "resources": _SUBMITTER}]}}
        template, job = stamped(spec.get("submitterPodTemplate", default)), child(manifest, "batch/v1", "Job", name)
        sets.append(PodSet(f"{name}-submitter", 1, template, "spec.submitterPodTemplate", job))
    return sets


_COUNTS = dict.fromkeys(("replicas", "minReplicas", "maxReplicas", "numOfHosts"), Count)
_SPEC = record(
    "headGroupSpec",
    headGroupSpec=record("template", template=POD_TEMPLATE),
    workerGroupSpecs=[record("groupName template", groupName=str, suspend=bool, template=POD_TEMPLATE, **_COUNTS)],
    enableInTreeAutoscaling=bool,
    autoscalerOptions=record("", "env", resources=WireResources),
)
_JOB = record(
    rayClusterSpec=_SPEC, clusterSelector=dict[str, str], submissionMode=str, submitterPodTemplate=POD_TEMPLATE
)

RAY_CLUSTERS = Operator(_SPEC, lambda manifest: _cluster(manifest, manifest["spec"], "spec"), _CLUSTER)
RAY_JOBS = Operator(_JOB, _job, _CLUSTER)
