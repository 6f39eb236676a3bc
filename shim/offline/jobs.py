"""The pods of a job, as people name one: `job/NAME`, `pod/NAME`, an application's id or a PodGroup."""

from collections.abc import Iterable, Iterator

from shim.model.errors import UserError
from shim.model.pod import Pod
from shim.model.text import printable
from shim.plugins.gangs.coscheduling import Coscheduling
from shim.plugins.gangs.kueue import Kueue
from shim.plugins.gangs.native import Native
from shim.plugins.gangs.volcano import Volcano
from shim.queues.spelling import likely_meant

POD, APPLICATION, POD_GROUP = "pod", "app", "podgroup"
_NAMED_GROUPS = Coscheduling(), Volcano(), Kueue(), Native()
_SHORT_KINDS = {"po": POD, "application": APPLICATION, "pg": POD_GROUP, "rs": "replicaset", "sts": "statefulset"}


def application_of(pod: Pod) -> str:
    """Empty for an id that was generated, which names no job."""
    app_id = pod.membership.app_id
    return "" if app_id.endswith(("-autogen", "-uniqueautogen")) else app_id


def names_of(pod: Pod) -> Iterator[tuple[str, str]]:
    """Each kind and name by which the pod is found."""
    if app_id := application_of(pod):
        yield APPLICATION, app_id
    if group := next(filter(None, (source.gang_of(pod, "") for source in _NAMED_GROUPS)), ""):
        yield POD_GROUP, group
    if pod.owner and pod.owner.kind != "Pod":  # `pod/DRIVER` is the driver alone
        yield pod.owner.kind.lower(), pod.owner.name
    yield POD, pod.name


def pods_of(job: str, namespace: str, pods: Iterable[Pod]) -> list[Pod]:
    """The oldest first. `job` is `KIND/NAME`, or a bare name if all that bear it have the same pods."""
    kind, _, name = job.rpartition("/")
    found, known = dict[str, list[Pod]](), set[str]()
    for pod in sorted((each for each in pods if each.namespace == namespace), key=lambda pod: (pod.created, pod.key)):
        for its_kind, its_name in names_of(pod):
            known.add(f"{its_kind}/{its_name}" if kind else its_name)
            if its_name == name and (not kind or _spells(kind, its_kind)):
                found.setdefault(f"{its_kind}/{name}", []).append(pod)
    if not found:
        hint = f"; did you mean {meant}?" if (meant := likely_meant(job, known)) else ""
        raise UserError(printable(f"namespace {namespace} has no waiting or running pod of {job}{hint}"))
    first, *others = found.values()
    if any(other != first for other in others):
        raise UserError(printable(f"{job} is ambiguous: write {' or '.join(found)}"))
    return first


def _spells(written: str, kind: str) -> bool:
    """As kubectl takes a kind: in any case, in the plural, short, or with its API group."""
    word = written.lower().partition(".")[0]
    return kind in (_SHORT_KINDS.get(word, word), word.removesuffix("s"))
