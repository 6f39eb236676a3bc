"""SparkApplication: its driver, and the executors that the driver starts with."""

import json
import re
from collections.abc import Mapping

from shim.model.errors import UserError
from shim.model.membership import QUEUE, TASK_GROUP_NAME, TASK_GROUPS
from shim.model.quantity import Quantity
from shim.model.wire import Count
from shim.offline.manifests.operators.pod_sets import Operator, PodSet, in_group, stamped
from shim.offline.manifests.workload import dig
from shim.offline.reading.kinds import POD_SPEC, POD_TEMPLATE
from shim.offline.reading.shapes import Json, record
from shim.offline.reading.tree import excerpt

_APP_NAME = "sparkoperator.k8s.io/app-name"
_JVM_SIZE = re.compile(r"([0-9]{1,15})(?:([kmgt])b?|(b))?")
_MIB = {"b": 2**-20, "k": 2**-10, "m": 1, "g": 2**10, "t": 2**20}
_LEAST_OVERHEAD_MIB = 384
_OF_THE_POD = ("nodeSelector", "tolerations", "affinity", "schedulerName", "priorityClassName", "initContainers")


def _pods(manifest: Json) -> list[PodSet]:
    name, spec = manifest["metadata"]["name"], manifest["spec"]
    scheduler, queue = spec.get("batchScheduler"), dig(spec, "batchSchedulerOptions", "queue")
    labels = {_APP_NAME: name, "spark-app-selector": f"spark-{name}"}
    labels |= {QUEUE: queue} if queue and scheduler == "yunikorn" else {}
    sets = [
        PodSet(f"{name}-{role}", count, stamped(_template(spec, role), labels | {"spark-role": role}), f"spec.{role}")
        for role, count in (("driver", 1), ("executor", _executors(spec)))
    ]
    if scheduler == "yunikorn":
        return _in_task_groups(sets)
    if scheduler == "volcano":
        return in_group(sets, manifest, f"spark-{name}-pg", volcano=True, minMember=1, queue=queue)
    return in_group(sets, manifest, f"{name}-pg", volcano=False, minMember=1) if scheduler else sets


def _in_task_groups(sets: list[PodSet]) -> list[PodSet]:
    """All members exist in a dry run, so no placeholder needs their sizes."""
    names = "spark-driver", "spark-executor"
    groups = [{"name": n, "minMember": each.size, "minResource": {}} for n, each in zip(names, sets, strict=True)]
    return [
        each._replace(template=stamped(each.template, {}, {TASK_GROUP_NAME: name, TASK_GROUPS: json.dumps(groups)}))
        for name, each in zip(names, sets, strict=True)
    ]


def _executors(spec: Json) -> int:
    conf, dynamic = spec.get("sparkConf", {}), spec.get("dynamicAllocation", {})
    stated = dig(spec, "executor", "instances")
    if stated is None and "spark.executor.instances" in conf:
        stated = int(_number(conf, "spark.executor.instances", 0))
    if dynamic.get("enabled"):
        return int(max(stated or 0, dynamic.get("initialExecutors", 0), dynamic.get("minExecutors", 0)))
    return 1 if stated is None else int(stated)


def _template(spec: Json, role: str) -> Json:
    own, conf = spec.get(role, {}), spec.get("sparkConf", {})
    cores = own.get("cores") or conf.get(f"spark.{role}.cores", 1)
    cpu = own.get("coreRequest") or conf.get(f"spark.kubernetes.{role}.request.cores") or cores
    limits = {"memory": f"{_memory(spec, role)}Mi"} | ({"cpu": own["coreLimit"]} if "coreLimit" in own else {})
    limits |= {own["gpu"]["name"]: str(own["gpu"]["quantity"])} if "gpu" in own else {}
    template = stamped(own.get("template"), own.get("labels"), own.get("annotations"))
    pod = template["spec"]
    first, *others = pod.get("containers") or [{"name": f"spark-kubernetes-{role}"}]
    given = first.get("resources", {})
    requests = given.get("requests", {}) | {"cpu": str(cpu), "memory": limits["memory"]}
    resources = {"requests": requests, "limits": given.get("limits", {}) | limits}
    pod["containers"] = [first | {"resources": resources}, *others, *own.get("sidecars", ())]
    mounted = {each["name"] for each in own.get("volumeMounts", ())}
    pod["volumes"] = [
        *pod.get("volumes", ()),
        *(each for each in spec.get("volumes", ()) if each.get("name") in mounted),
    ]
    pod |= {key: own[key] for key in _OF_THE_POD if key in own}
    pod["nodeSelector"] = spec.get("nodeSelector", {}) | pod.get("nodeSelector", {})
    pod |= {"serviceAccountName": own["serviceAccount"]} if "serviceAccount" in own else {}
    pod |= {"schedulerName": spec["batchScheduler"]} if spec.get("batchScheduler") else {}
    return template


def _memory(spec: Json, role: str) -> int:
    """In MiB: the heap, and what Spark adds for the rest of the process."""
    own, conf = spec.get(role, {}), spec.get("sparkConf", {})

    def size(key: str, default: str) -> int:
        if key in own:
            return _mebibytes(own[key], f"spec.{role}.{key}")
        return _mebibytes(conf.get(f"spark.{role}.{key}", default), f"spark.{role}.{key}")

    heap, factor = size("memory", "1g"), 0.4 if spec.get("type") in ("Python", "R") else 0.1
    factor = _number(spec, "memoryOverheadFactor", _number(conf, "spark.kubernetes.memoryOverheadFactor", factor))
    factor = _number(conf, f"spark.{role}.memoryOverheadFactor", factor)
    memory = heap + size("memoryOverhead", str(max(int(heap * factor), _LEAST_OVERHEAD_MIB)))
    if role == "executor" and spec.get("type") == "Python":
        memory += size("pyspark.memory", "0")
    if role == "executor" and conf.get("spark.memory.offHeap.enabled") == "true":
        memory += _mebibytes(conf.get("spark.memory.offHeap.size", "0"), "spark.memory.offHeap.size", unit="b")
    return memory


def _mebibytes(text: str, field: str, unit: str = "m") -> int:
    if not (match := _JVM_SIZE.fullmatch(text.strip().lower())):
        raise UserError(f'{field} must be a size such as 512m or 4g, but is "{excerpt(text)}"')
    return int(int(match[1]) * _MIB[match[2] or match[3] or unit])


def _number(fields: Mapping[str, str], key: str, default: float) -> float:
    if key in fields and not re.fullmatch(r"[0-9]{1,9}(\.[0-9]*)?|\.[0-9]+", fields[key]):
        raise UserError(f'{key} must be a number, but is "{excerpt(fields[key])}"')
    return float(fields.get(key, default))


_ROLE = record(
    "",
    "hostNetwork memoryLimit",
    **{key: POD_SPEC.fields[key] for key in _OF_THE_POD},
    **dict.fromkeys(("cores", "instances"), Count),
    **dict.fromkeys(("coreRequest", "coreLimit"), Quantity),
    **dict.fromkeys(("memory", "memoryOverhead", "serviceAccount"), str),
    **dict.fromkeys(("labels", "annotations"), dict[str, str]),
    gpu=record("name quantity", name=str, quantity=Count),
    sidecars=POD_SPEC.fields["containers"],
    volumeMounts=[record("name", name=str)],
    template=POD_TEMPLATE,
)
_SPEC = record(
    driver=_ROLE,
    executor=_ROLE,
    volumes=POD_SPEC.fields["volumes"],
    dynamicAllocation=record("", "maxExecutors", enabled=bool, initialExecutors=Count, minExecutors=Count),
    batchSchedulerOptions=record("", "resources priorityClassName", queue=str),
    **dict.fromkeys(("type", "batchScheduler", "memoryOverheadFactor"), str),
    **dict.fromkeys(("sparkConf", "nodeSelector"), dict[str, str]),
)
SPARK_APPLICATIONS = Operator(_SPEC, _pods, _APP_NAME)
