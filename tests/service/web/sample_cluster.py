"""A small busy cluster: two teams, two gangs, pinned pods, and pods that wait for different reasons."""

import json

from shim.model.membership import APP_ID, QUEUE, TASK_GROUP_NAME, TASK_GROUPS, USER_INFO
from shim.model.node import TOPOLOGY_ANNOTATION
from shim.sandbox.objects import node, pod
from tests.numa.machines import GPU, machine

QUEUES = f"""\
partitions:
  - name: default
    placementrules:
      - name: provided
        filter: {{type: deny, users: [guest]}}
    queues:
      - name: root
        submitacl: '*'
        queues:
          - name: research
            resources:
              guaranteed: {{vcore: 32, memory: 96Gi, {GPU}: 4}}
              max: {{vcore: 56, memory: 192Gi}}
            limits:
              - {{limit: one user, users: [sue], maxresources: {{vcore: 48}}, maxapplications: 5}}
              - {{limit: one group, groups: [ml], maxresources: {{vcore: 50}}}}
            queues:
              - name: training
                resources:
                  guaranteed: {{vcore: 24, memory: 64Gi, {GPU}: 4}}
              - name: notebooks
                maxapplications: 4
                resources:
                  max: {{vcore: 8, memory: 32Gi}}
          - name: analytics
            properties: {{application.sort.policy: fair}}
            resources:
              guaranteed: {{vcore: 16, memory: 64Gi}}
              max: {{vcore: 40, memory: 128Gi}}
"""


def member(name, app, queue, cpu, memory, user="sue", annotations=None, **fields):
    who = json.dumps({"user": user, "groups": ["ml"]})
    notes = {APP_ID: app, QUEUE: queue, USER_INFO: who, **(annotations or {})}
    return pod(name, cpu, memory, annotations=notes, **fields)


def gang(app, size, cpu, gpus):
    asks = {"cpu": cpu, "memory": "16Gi", GPU: gpus}
    notes = {TASK_GROUPS: json.dumps([{"name": "worker", "minMember": size, "minResource": asks}])}
    fields = {"annotations": notes | {TASK_GROUP_NAME: "worker"}, "requests": {GPU: gpus}, "guaranteed": True}
    return [member(f"{app}-{i}", app, "root.research.training", cpu, "16Gi", **fields) for i in range(size)]


def nodes():
    report = machine(8, 8, threads=2, gpus=([0], [0], [1], [1]), reservedCpus="0-1")
    numa = {"annotations": {TOPOLOGY_ANNOTATION: json.dumps(report)}, "resources": {GPU: 4}}
    return [node("gpu-1", 30, "128Gi", **numa), node("gpu-2", 30, "128Gi", **numa), node("plain-1", 32, "128Gi")]


def fitting():
    on_plain = {"nodeSelector": {"kubernetes.io/hostname": "plain-1"}}
    return [
        *gang("train", 3, 8, 2),
        *(member(f"etl-{i}", "etl", "root.analytics", 4, "12Gi", user="bob", **on_plain) for i in range(5)),
        member("notebook-0", "notebook", "root.research.notebooks", 6, "8Gi", **on_plain),
        pod("foreign", 1, "1Gi", scheduler="default-scheduler", nodeName="plain-1"),
    ]


def waiting():
    return [
        *gang("tune", 2, 4, 2),
        member("notebook-1", "notebook", "root.research.notebooks", 4, "8Gi"),
        member("lost", "lost", "root.nowhere", 1, "1Gi"),
    ]
