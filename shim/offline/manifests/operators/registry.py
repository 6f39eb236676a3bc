"""The operators' resources that a dry run expands. They are read only from `-f`, never from a cluster."""

from shim.offline.manifests.operators import kubeflow, ray, sets, spark, volcano
from shim.offline.manifests.operators.pod_sets import Operator
from shim.offline.reading.kinds import group_of
from shim.offline.reading.shapes import Json

OPERATORS = {
    ("jobset.x-k8s.io", "JobSet"): sets.JOB_SETS,
    ("leaderworkerset.x-k8s.io", "LeaderWorkerSet"): sets.LEADER_WORKER_SETS,
    ("kubeflow.org", "PyTorchJob"): kubeflow.PYTORCH_JOBS,
    ("kubeflow.org", "MPIJob"): kubeflow.MPI_JOBS,
    ("ray.io", "RayCluster"): ray.RAY_CLUSTERS,
    ("ray.io", "RayJob"): ray.RAY_JOBS,
    ("sparkoperator.k8s.io", "SparkApplication"): spark.SPARK_APPLICATIONS,
    ("batch.volcano.sh", "Job"): volcano.VOLCANO_JOBS,
}


def operator_of(body: Json) -> Operator | None:
    return OPERATORS.get((group_of(body["apiVersion"]), body["kind"]))
