"""Manifests of queued pods, gangs and disruption budgets."""

import json

from shim.model.membership import (
    APP_ID,
    GANG_PARAMETERS,
    QUEUE,
    TASK_GROUP_NAME,
    TASK_GROUPS,
    USER_INFO,
)
from shim.plugins.gangs.coscheduling import POD_GROUP
from shim.sandbox.objects import manifest, node, pod


def nodes(count, cpu=1, **fields):
    return [node(f"n{number}", cpu, **fields) for number in range(1, count + 1)]


def queued(name, queue="", cpu=1, *, app="", user="", groups=(), annotations=None, **fields):
    identity = json.dumps({"user": user, "groups": groups}) if user else ""
    notes = {QUEUE: queue and f"root.{queue}", APP_ID: app, USER_INFO: identity, **(annotations or {})}
    return pod(name, cpu, annotations={key: value for key, value in notes.items() if value}, **fields)


def replicas(stem, count, queue="", cpu=1, **fields):
    return [queued(f"{stem}-{number}", queue, cpu, **fields) for number in range(count)]


def pod_group(name, minimum, **spec):
    spec = {"minMember": minimum, **spec}
    return manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", name, namespace="default", spec=spec)


def members(name, count, queue="", cpu=1, labels=None, **fields):
    return replicas(name, count, queue, cpu, labels={POD_GROUP: name, "app": name, **(labels or {})}, **fields)


def gang(name, count, queue="", cpu=1, minimum=None, **fields):
    """A PodGroup and its pods."""
    return [pod_group(name, minimum or count), *members(name, count, queue, cpu, **fields)]


def task_group(name, minimum, cpu=1, **fields):
    return {"name": name, "minMember": minimum, "minResource": {"cpu": str(cpu)}, **fields}


def declaring(*groups, member_of, style="Soft", timeout=60):
    """The annotations of a pod that declares task groups."""
    parameters = f"placeholderTimeoutInSeconds={timeout} gangSchedulingStyle={style}" if style else ""
    return {TASK_GROUPS: json.dumps(groups), TASK_GROUP_NAME: member_of, GANG_PARAMETERS: parameters}


def workers(app, count, queue="", cpu=1, minimum=None, style="Soft", timeout=60, **fields):
    """A gang of one task group, whose pods all exist."""
    notes = declaring(task_group("worker", minimum or count, cpu), member_of="worker", style=style, timeout=timeout)
    return replicas(app, count, queue, cpu, app=app, annotations=notes, **fields)


def driver(app, count, queue="", cpu=1, style="Soft", timeout=60, **fields):
    """Spark's first pod, which declares `count` executors."""
    groups = task_group("driver", 1), task_group("executor", count, cpu)
    notes = declaring(*groups, member_of="driver", style=style, timeout=timeout)
    return queued(f"{app}-driver", queue, app=app, annotations=notes, **fields)


def executors(app, count, queue="", cpu=1, **fields):
    return replicas(f"{app}-executor", count, queue, cpu, app=app, annotations={TASK_GROUP_NAME: "executor"}, **fields)


def budget(app, allowed):
    spec, status = {"selector": {"matchLabels": {"app": app}}}, {"disruptionsAllowed": allowed}
    return manifest("policy/v1", "PodDisruptionBudget", app, namespace="default", spec=spec, status=status)


def cores(count):
    return {"vcore": count}
