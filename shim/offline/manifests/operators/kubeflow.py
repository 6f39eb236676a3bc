"""PyTorchJob and MPIJob, as their operators make them with gang scheduling turned on."""

from functools import partial

from shim.model.sizing import Quantities
from shim.model.wire import Count
from shim.offline.manifests.operators.pod_sets import Operator, PodSet, declares_gang, in_group, stamped, total
from shim.offline.manifests.workload import dig
from shim.offline.reading.kinds import POD_TEMPLATE
from shim.offline.reading.shapes import Json, MapOf, record

_JOB_NAME = "training.kubeflow.org/job-name"
_REPLICA_INDEX = "training.kubeflow.org/replica-index"


def _replicas(key: str, default_workers: int, manifest: Json) -> list[PodSet]:
    name, sets = manifest["metadata"]["name"], []
    for role, spec in manifest["spec"][key].items():
        count = spec.get("replicas", default_workers if role == "Worker" else 1)
        template = stamped(spec["template"], {_JOB_NAME: name, "training.kubeflow.org/replica-type": role.lower()})
        path = f"spec.{key}.{role}.template"
        sets.append(PodSet(f"{name}-{role.lower()}", count, template, path, indexes={_REPLICA_INDEX: 0}))
    if declares_gang(sets):
        return sets
    policy = dig(manifest, "spec", "runPolicy", "schedulingPolicy") or {}
    size, queue = policy.get("minAvailable", total(sets)), policy.get("queue")
    return in_group(
        sets, manifest, name, volcano=bool(queue), minMember=size, minResources=policy.get("minResources"), queue=queue
    )


def _operator(key: str, default_workers: int) -> Operator:
    policy = record(minAvailable=Count, queue=str, minResources=Quantities)
    replicas = MapOf(record("template", replicas=Count, template=POD_TEMPLATE))
    spec = record(key, **{key: replicas}, runPolicy=record(schedulingPolicy=policy))
    return Operator(spec, partial(_replicas, key, default_workers), _JOB_NAME)


PYTORCH_JOBS = _operator("pytorchReplicaSpecs", default_workers=1)
MPI_JOBS = _operator("mpiReplicaSpecs", default_workers=0)
