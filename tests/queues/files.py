"""Builders for queue files: a case names only the keys that matter to it."""

import yaml

from shim.model.leader_record import RECORD, Record, lease_name
from shim.queues.configmaps import CONFIG_MAPS
from shim.queues.loading import load_queues


def queue(name, *children, guaranteed=None, max=None, **keys):
    resources = {key: value for key, value in (("guaranteed", guaranteed), ("max", max)) if value}
    optional = {"resources": resources, "queues": list(children)}
    return {"name": name, **keys, **{key: value for key, value in optional.items() if value}}


def rule(name, value=None, **keys):
    return {"name": name, **({"value": value} if value else {}), **keys}


def file(*children, root=None, rules=(), **partition):
    """One partition whose root admits everyone, unless `root` gives other keys."""
    top = queue("root", *children, **({"submitacl": "*"} if root is None else root))
    keys = {"name": "default", "queues": [top], "placementrules": list(rules), **partition}
    return yaml.safe_dump({"partitions": [keys]}, sort_keys=False)


def config(*children, **keys):
    loaded = load_queues(file(*children, **keys))
    assert loaded.errors == ()
    return loaded.config


def only(findings, text):
    """The one finding, and the line of the text that it points at."""
    assert len(findings) == 1, findings
    return findings[0].message, text.splitlines()[findings[0].line - 1].strip()


def config_map(data, name=CONFIG_MAPS[-1]):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": "shim"}, "data": data}


def release(**fields):
    """The Lease of a release with the chart's default values."""
    record = Record(scheduler_names=("shim-scheduler",), namespace="shim", config_maps=CONFIG_MAPS, **fields)
    name, annotations = lease_name("shim-scheduler"), {RECORD: record.encode()}
    metadata = {"name": name, "namespace": "kube-system", "annotations": annotations}
    return {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata}
