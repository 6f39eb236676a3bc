"""Warnings about a pod that is scheduled all the same, though perhaps not as its author meant."""

from shim.model.pod import Pod
from shim.model.task_groups import parse_task_groups
from shim.service.events import WARNING, Recorder, Subject


def remark_on(recorder: Recorder, pod: Pod) -> None:
    who = pod.membership
    if who.conflict:
        note = f"its labels and annotations name different {who.conflict}; the first applies"
        recorder.record(Subject.of(pod), WARNING, "ConflictingMetadata", "Scheduling", note)
    if who.task_groups and isinstance(fault := parse_task_groups(who.task_groups), str):
        note = f"it runs without a gang, because its task groups cannot be read: {fault}"
        recorder.record(Subject.of(pod), WARNING, "GangScheduling", "Scheduling", note)
