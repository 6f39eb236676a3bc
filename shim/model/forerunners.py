"""Gang members that must start before their controller creates the others, although the minimum counts them all."""

from enum import Enum, auto

from shim.model.pod import Pod

JOB_SET_EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
_INITIALIZERS = ("dataset-initializer", "model-initializer")


class Forerunner(Enum):
    LEADER = auto()
    """Pods like it follow, once it is bound or ready."""
    INITIALIZER = auto()
    """Kubeflow Trainer's. Pods of another size follow, once it has finished."""
    MPI_WORKER = auto()
    """One launcher may follow, once all the workers are ready."""


def forerunner(pod: Pod) -> Forerunner | None:
    label, owner = pod.labels.get, pod.owner.kind if pod.owner else ""
    if label("jobset.sigs.k8s.io/replicatedjob-name") in _INITIALIZERS:
        return Forerunner.INITIALIZER
    if owner == "MPIJob":
        return Forerunner.MPI_WORKER
    if JOB_SET_EXCLUSIVE in pod.annotations:
        index = label("batch.kubernetes.io/job-completion-index")
    else:
        ordinal = pod.name.rpartition("-")[2] if owner == "StatefulSet" else None
        index = label("leaderworkerset.sigs.k8s.io/worker-index", ordinal)
    return Forerunner.LEADER if index == "0" else None
