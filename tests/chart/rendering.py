"""Running the real helm on the chart."""

import json
import os
import subprocess
from pathlib import Path

import yaml

from shim.sandbox.binaries import binary

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts/shim-scheduler"
IMAGE = {"image": {"repository": "registry.example.com/shim-scheduler"}}
ON, OFF = {"enabled": True}, {"enabled": False}
EVERYTHING = {"admission": ON, "serviceMonitor": ON, "alerts": ON, "grafanaDashboard": ON}


class HelmError(Exception):
    pass


def helm(*args, values=None, kubeconfig=os.devnull):
    command = [binary("helm"), *args, *(["--values=-"] if values is not None else [])]
    env = os.environ | {"KUBECONFIG": str(kubeconfig)}
    result = subprocess.run(command, input=json.dumps(values), env=env, capture_output=True, text=True, check=False)
    if result.returncode:
        raise HelmError(result.stdout + result.stderr)
    return result.stdout


def by_name(text):
    """The objects of a manifest, by kind and name."""
    return {(obj["kind"], obj["metadata"]["name"]): obj for obj in yaml.load_all(text, yaml.CSafeLoader) if obj}


def render(release="shim-scheduler", namespace="shim-system", **values):
    return by_name(helm("template", release, CHART, f"--namespace={namespace}", values=IMAGE | values))


def pod_spec(workload):
    return workload["spec"]["template"]["spec"]


def args_of(workload):
    return pod_spec(workload)["containers"][0]["args"]


def grants(role):
    """Each (API group, resource, verb, name) that a role allows. The name is empty for "any"."""
    return {
        (group, resource, verb, name)
        for rule in role["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
        for name in rule.get("resourceNames", [""])
    }


def alert_rules(objects):
    return [
        rule
        for group in objects["PrometheusRule", "shim-scheduler-alerts"]["spec"]["groups"]
        for rule in group["rules"]
    ]


def panels(objects):
    return json.loads(objects["ConfigMap", "shim-scheduler-grafana"]["data"]["shim-scheduler.json"])["panels"]
