"""The messages that docs/troubleshooting.md quotes are the ones that are printed."""

import re

from shim.model import membership
from shim.plugins.gangs.coscheduling import POD_GROUP
from shim.sandbox.objects import GPU, node, pod
from tests.cli.scenes import queues, running
from tests.doctor.world import LINUX, name_lease
from tests.test_docs import ROOT

WAITING, _, OTHERS = (ROOT / "docs/troubleshooting.md").read_text().partition("## A pod is refused")
OWNER = {"apiVersion": "batch/v1", "kind": "Job", "name": "job", "uid": "job", "controller": True}


def quoted(text):
    """What stands in backticks in the first column of the tables of symptoms."""
    tables = re.findall(r"^\| You see .*?\n\n", text + "\n", re.MULTILINE | re.DOTALL)
    cells = re.findall(r"^\| (.*?) \|", "".join(tables), re.MULTILINE)
    return [quote for cell in cells for quote in re.findall(r"`([^`]+)`", cell)]


def absent(quotes, text):
    return [each for each in quotes if not re.search('[^"]*'.join(map(re.escape, each.split("…"))), text)]


def gang(name, size, present, cpu):
    pods = [pod(f"{name}-{n}", cpu, annotations={"shim-scheduler/min-members": str(size)}) for n in range(present)]
    for each in pods:
        each["metadata"]["ownerReferences"] = [OWNER | {"name": name, "uid": name}]
    return pods


def test_each_message_of_a_waiting_pod_is_one_that_the_planner_gives(shim):
    cluster = [
        name_lease(home="default/shim-scheduler", trust_user_info=False),
        queues(default={}, small={"max": {"vcore": 1}}, owed={"guaranteed": {GPU: 1}}),
        node("n1", 8, labels=LINUX, resources={GPU: 1}),
        running("borrower", 1, requests={GPU: 1}, priority=10),
        pod("large", 100),
        pod("picky", nodeSelector={"no": "such"}),
        pod("over", 2, namespace="small"),
        pod("owed", namespace="owed", requests={GPU: 1}),
        pod("held", annotations={"shim-scheduler/hold": "true"}),
        pod("aligned", 1, "1Gi", guaranteed=True),
        pod("orphan", labels={POD_GROUP: "group", membership.APP_ID: "orphan"}),
        *gang("few", 3, 2, 1),
        *gang("wide", 2, 2, 5),
    ]
    printed = shim("dry-run -o json", cluster=cluster).out
    printed += shim("dry-run -o json", cluster=[node("n1"), queues(other={}), pod("stranger")]).out
    assert len(quoted(WAITING)) > 5
    assert absent(quoted(WAITING), printed) == []


def test_every_other_message_is_in_the_program_or_its_chart():
    sources = [*ROOT.glob("shim/**/*.py"), *ROOT.glob("charts/*/templates/**/*.yaml")]
    of_kubernetes = "failed calling webhook users.admission.shim-scheduler, OutOfcpu, violates PodSecurity"
    assert len(quoted(OTHERS)) > 5
    assert absent(quoted(OTHERS), "\n".join([of_kubernetes, *(each.read_text() for each in sources)])) == []
