"""What a pod says of its place in the network: Kueue's annotations, and its rank."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated

import msgspec
from immutables import Map
from msgspec import Meta, Struct

from shim.model.membership import parse_flag
from shim.model.memos import memo
from shim.model.names import is_label_key
from shim.model.pod import Pod

_KUEUE = "kueue.x-k8s.io/"
REQUIRED = _KUEUE + "podset-required-topology"
PREFERRED = _KUEUE + "podset-preferred-topology"
UNCONSTRAINED = _KUEUE + "podset-unconstrained-topology"
SLICE_LEVEL = _KUEUE + "podset-slice-required-topology"
SLICE_SIZE = _KUEUE + "podset-slice-size"
SLICES = _KUEUE + "podset-slice-required-topology-constraints"
GROUP = _KUEUE + "podset-group-name"
INDEX_LABEL = _KUEUE + "pod-group-pod-index-label"
INDEX_OFFSET = _KUEUE + "pod-index-offset"
WORKLOAD = _KUEUE + "workload"
ANNOTATIONS = (
    *(REQUIRED, PREFERRED, UNCONSTRAINED, SLICE_LEVEL, SLICE_SIZE, SLICES),
    *(GROUP, INDEX_LABEL, INDEX_OFFSET, WORKLOAD),
)

JOB_INDEX = "jobset.sigs.k8s.io/job-index"
_REPLICA_LABELS = (JOB_INDEX, "ray.io/worker-group-replica-index")
_INDEX_LABELS = (
    "leaderworkerset.sigs.k8s.io/worker-index",
    "training.kubeflow.org/replica-index",
    "batch.kubernetes.io/job-completion-index",
    "ray.io/replica-host-index",
    _KUEUE + "pod-group-pod-index",
    "apps.kubernetes.io/pod-index",
)
_POD_SET_LABELS = (
    "jobset.sigs.k8s.io/replicatedjob-name",
    "training.kubeflow.org/replica-type",
    "training.kubeflow.org/job-role",
    "ray.io/group",
    "volcano.sh/task-spec",
    "spark-role",
)


class Slice(Struct, frozen=True, forbid_unknown_fields=True):
    topology: str
    size: Annotated[int, Meta(ge=1, le=10**9)]


class PodSetRequest(Struct, frozen=True, cache_hash=True):
    required: str = ""
    preferred: str = ""
    unconstrained: bool = False
    slices: tuple[Slice, ...] = ()
    """The widest first. A size of 0 stands for one Job of a JobSet."""
    slice_field: str = ""
    group: str = ""
    index_label: str = ""
    offset: int = 0
    fault: str = ""


NO_REQUEST = PodSetRequest()


def request_of(pod: Pod) -> PodSetRequest:
    return _request(pod.annotations, JOB_INDEX in pod.labels) if pod.annotations else NO_REQUEST


def pod_set_of(pod: Pod) -> str:
    """Tells a gang's templates apart."""
    return pod.membership.task_group or next(filter(None, map(pod.labels.get, _POD_SET_LABELS)), "")


def index_of(pod: Pod, request: PodSetRequest) -> tuple[int, int] | None:
    """Its replica within its pod set, such as a JobSet's Job, and its index within that."""
    labels = (request.index_label,) if request.index_label else _INDEX_LABELS
    replica, index = (next(filter(None, map(pod.labels.get, keys)), "") for keys in (_REPLICA_LABELS, labels))
    if not _is_number(index):
        return None
    return int(replica) if _is_number(replica) else 0, int(index) - request.offset


@memo(maxsize=2048)
def _request(annotations: Map[str, str], in_job_set: bool) -> PodSetRequest:
    notes = {key: text for key in ANNOTATIONS if (text := annotations.get(key, "").strip())}
    if WORKLOAD in notes:  # Kueue has pinned it with a node selector, by a topology of its own
        return NO_REQUEST
    try:
        return _parse(notes, in_job_set) if notes else NO_REQUEST
    except ValueError as error:
        return PodSetRequest(fault=f"the annotation {error}")


def _parse(notes: Mapping[str, str], in_job_set: bool) -> PodSetRequest:
    for key in (REQUIRED, PREFERRED, SLICE_LEVEL, INDEX_LABEL):
        if key in notes and not is_label_key(notes[key]):
            raise ValueError(f"{key} is not the name of a label")
    if (unconstrained := parse_flag(notes.get(UNCONSTRAINED, "false"))) is None:
        raise ValueError(f"{UNCONSTRAINED} is neither true nor false")
    modes = [key for key in (REQUIRED, PREFERRED) if key in notes] + [UNCONSTRAINED] * unconstrained
    if modes[1:]:
        raise ValueError(f"{modes[0]} cannot be combined with {modes[1]}")
    if not _is_number(offset := notes.get(INDEX_OFFSET, "0")):
        raise ValueError(f"{INDEX_OFFSET} is not a whole number")
    slices = _nested_slices(notes) if SLICES in notes else _slices(notes, in_job_set)
    return PodSetRequest(
        required=notes.get(REQUIRED, ""),
        preferred=notes.get(PREFERRED, ""),
        unconstrained=unconstrained and not slices,
        slices=slices,
        slice_field=SLICES if SLICES in notes else SLICE_LEVEL if slices else "",
        group=notes.get(GROUP, ""),
        index_label=notes.get(INDEX_LABEL, ""),
        offset=int(offset),
    )


def _slices(notes: Mapping[str, str], in_job_set: bool) -> tuple[Slice, ...]:
    level, size = notes.get(SLICE_LEVEL), notes.get(SLICE_SIZE)
    if size and not (_is_number(size) and int(size)):
        raise ValueError(f"{SLICE_SIZE} is not a whole number above 0")
    if size and not level:
        raise ValueError(f"{SLICE_SIZE} needs {SLICE_LEVEL}")
    if level and not (size or in_job_set):
        raise ValueError(f"{SLICE_LEVEL} needs {SLICE_SIZE}")
    return (Slice(level, int(size or 0)),) if level else ()


def _nested_slices(notes: Mapping[str, str]) -> tuple[Slice, ...]:
    if other := next((key for key in (SLICE_LEVEL, SLICE_SIZE) if key in notes), None):
        raise ValueError(f"{SLICES} cannot be combined with {other}")
    try:
        slices = msgspec.json.decode(notes[SLICES], type=tuple[Slice, ...])
    except (msgspec.MsgspecError, RecursionError) as error:
        raise ValueError(f"{SLICES} cannot be read: {str(error)[:120]!r}") from None
    if not 1 <= len(slices) <= 3 or not all(is_label_key(each.topology) for each in slices):
        raise ValueError(f"{SLICES} must list 1 to 3 slices, each with the name of a label")
    if any(outer.size % inner.size for outer, inner in pairwise(slices)):
        raise ValueError(f"{SLICES} has a size that does not divide the one before it")
    return slices


def _is_number(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) <= 9
