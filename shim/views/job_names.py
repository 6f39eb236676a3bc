"""The pods of a job, as people name one: `job/NAME`, `deployment/NAME`, `pod/NAME`, an application or a PodGroup."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from shim.model.errors import UserError
from shim.model.pod import Pod
from shim.model.text import printable
from shim.plugins.gangs.coscheduling import Coscheduling
from shim.plugins.gangs.kueue import Kueue
from shim.plugins.gangs.native import Native
from shim.plugins.gangs.volcano import Volcano
from shim.plugins.gangs.workload import JOB_SET, LEADER_WORKER_SET
from shim.queues.spelling import likely_meant

POD, APPLICATION, POD_GROUP = "pod", "app", "podgroup"
_NAMED_GROUPS = Coscheduling(), Volcano(), Kueue(), Native()
_OWNER_LABELS = {
    f"{JOB_SET}jobset-name": "jobset",
    f"{LEADER_WORKER_SET}name": "leaderworkerset",
    "sparkoperator.k8s.io/app-name": "sparkapplication",
}
_KUBEFLOW = "training.kubeflow.org/"
_SCHEDULED_JOB, _YEAR = re.compile(r"(.+)-([0-9]{8})"), 365 * 86_400
_OTHER_SPELLINGS = {
    "cj": "cronjob",
    "po": POD,
    "application": APPLICATION,
    "pg": POD_GROUP,
    "rs": "replicaset",
    "sts": "statefulset",
    "ds": "daemonset",
    "deploy": "deployment",
    "lws": "leaderworkerset",
    "sparkapp": "sparkapplication",
    "vcjob": "job",
    "trainjob": "jobset",  # it makes one of its own name
}


class Name(NamedTuple):
    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"


class NoSuchJobError(UserError):
    def __init__(self, job: str, namespace: str, meant: str | None) -> None:
        hint = f"; did you mean {meant}?" if meant else ""
        super().__init__(printable(f"namespace {namespace} has no waiting or running pod of {job}{hint}"))
        self.meant = meant


def application_of(pod: Pod) -> str:
    """Empty for an id that was generated, which names no job."""
    app_id = pod.membership.app_id
    return "" if app_id.endswith(("-autogen", "-uniqueautogen")) else app_id


def groups_of(pod: Pod) -> list[Name]:
    """Its application and its PodGroup."""
    groups = [Name(APPLICATION, app_id)] if (app_id := application_of(pod)) else []
    for source in _NAMED_GROUPS:
        if group := source.gang_of(pod, ""):
            return [*groups, Name(POD_GROUP, group)]
    return groups


def owner_of(pod: Pod) -> Name | None:
    """The object that its user submitted, as far as the pod tells. So no right to read that object is needed."""
    labels, owner = pod.labels, _controller(pod)
    for label, kind in _OWNER_LABELS.items():
        if label in labels:
            return Name(kind, labels[label])
    if labels.get(f"{_KUBEFLOW}operator-name") == "mpi-operator" and (name := labels.get(f"{_KUBEFLOW}job-name")):
        return Name("mpijob", name)  # a Job stands between it and its launcher
    if owner and owner.kind == "replicaset" and owner.name.endswith(tail := f"-{labels.get('pod-template-hash')}"):
        return Name("deployment", owner.name.removesuffix(tail))
    return owner


def names_of(pod: Pod) -> Iterator[Name]:
    """Each name by which the pod is found."""
    yield from groups_of(pod)
    yield from filter(None, dict.fromkeys((owner_of(pod), _controller(pod))))
    if cron_job := _cron_job_of(pod):
        yield cron_job
    yield Name(POD, pod.name)


def pods_of(job: str, namespace: str, pods: Iterable[Pod]) -> list[Pod]:
    """The oldest first. `job` is `KIND/NAME`, or a bare name if all that bear it have the same pods."""
    kind, name = job.split("/", 1) if "/" in job else ("", job)
    found, known = dict[Name, list[Pod]](), set[Name]()
    for pod in sorted((each for each in pods if each.namespace == namespace), key=lambda pod: (pod.created, pod.key)):
        for its in names_of(pod):
            known.add(its)
            if name in (its.name, printable(its.name)) and (not kind or _spells(kind, its.kind)):
                found.setdefault(its, []).append(pod)
    if not found:
        namesake = min((str(its) for its in known if its.name == name), default=None)
        spellings = sorted({str(its) if kind else its.name for its in known})
        raise NoSuchJobError(job, namespace, namesake or likely_meant(job, spellings))
    first, *others = found.values()
    if any(other != first for other in others):
        raise UserError(printable(f"{job} is ambiguous: write {' or '.join(map(str, found))}"))
    return first


def _controller(pod: Pod) -> Name | None:
    """Not a pod, because `pod/DRIVER` is the driver alone."""
    return Name(pod.owner.kind.lower(), pod.owner.name) if pod.owner and pod.owner.kind != "Pod" else None


def _cron_job_of(pod: Pod) -> Name | None:
    """A CronJob's Job is named after it and the minute for which it was due. A date in that place is decades off."""
    found = _SCHEDULED_JOB.fullmatch(pod.owner.name) if pod.owner and pod.owner.kind == "Job" else None
    return Name("cronjob", found[1]) if found and abs(pod.created - 60 * int(found[2])) < _YEAR else None


def _spells(written: str, kind: str) -> bool:
    """As kubectl takes a kind: in any case, in the plural, short, or with its API group."""
    word = written.lower().partition(".")[0]
    return any(kind in (each, _OTHER_SPELLINGS.get(each)) for each in (word, word.removesuffix("s")))
