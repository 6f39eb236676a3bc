"""What is written in the status of PodGroups. No API server at hand serves Kubernetes' own kind."""

import pytest

from shim.framework.writes import Progress
from shim.plugins.gangs.native import NATIVE_POD_GROUPS, Native
from shim.sandbox.objects import node, pod
from shim.service.status import pod_groups
from tests.planner.builders import gang
from tests.planner.test_gang_apis import native_group, native_pods
from tests.simulation import Simulation

OTHERS = {"type": "example.com/Checked", "status": "True"}


@pytest.fixture(autouse=True)
def _no_pause(monkeypatch):
    monkeypatch.setattr(pod_groups, "_INTERVAL_SECONDS", 0.001)


class Stored:
    """The group as the API server has it."""

    def __init__(self, harness, **status):
        self._harness, self.status = harness, status

    async def serve(self):
        request = await self._harness.server.next()
        if request.path.endswith("/podgroups/g"):
            request.reply({"metadata": {"resourceVersion": "7"}, "status": self.status})
            return
        request.reply()
        name, _, subresource = request.path.split("/", 6)[-1].partition("/")
        if "/podgroups/" in request.path:
            assert request.json()["metadata"] == {"resourceVersion": "7"}
            self.status |= request.json()["status"]
        elif subresource == "binding":
            self._harness.patch(name, spec={"nodeName": request.json()["target"]["name"]})
        elif subresource == "status":
            self._harness.patch(name, status=request.json()["status"])
        elif subresource == "eviction":
            self._harness.delete(name)

    async def condition(self, kind, status):
        while True:
            for each in self.status["conditions"]:
                if (each["type"], each["status"]) == (kind, status):
                    return each
            await self.serve()


@pytest.mark.parametrize(
    ("version", "scheduled", "falls_back"),
    [("v1beta1", "PodGroupInitiallyScheduled", False), ("v1alpha2", "PodGroupScheduled", True)],
)
async def test_a_native_groups_conditions_follow_its_life(harness, version, scheduled, falls_back):
    (served,) = (each for each in NATIVE_POD_GROUPS.at_each_version() if each.api_version.endswith(version))
    harness.handle.informers.by_kind[served.key].resource = served
    group = Stored(harness, conditions=[OTHERS])
    harness.lead(node("n1", 1), native_group(2, version, disruptionMode="PodGroup"), *native_pods(2))
    waiting = await group.condition(scheduled, "False")
    assert (waiting["reason"], waiting["message"][:20]) == ("Unschedulable", "only 1 of the 2 pods")
    harness.add(node("n2", 1))
    await group.condition(scheduled, "True")

    harness.add(pod("urgent", 1, priority=100))
    assert (await group.condition("DisruptionTarget", "True"))["reason"] == "PreemptionByScheduler"
    while not harness.entry("urgent").pod.node:
        await group.serve()
    harness.add(*native_pods(2))
    if falls_back:
        await group.condition(scheduled, "False")
    harness.add(node("n3", 1))
    await group.condition("DisruptionTarget", "False")
    assert group.status["conditions"][0] == OTHERS


def test_a_group_that_was_once_scheduled_stays_initially_scheduled():
    cluster = Simulation(native_group(2), *native_pods(2))
    cluster.run()
    key, status = cluster.entry("g-0").gang, {"conditions": [{"type": "PodGroupInitiallyScheduled", "status": "True"}]}
    patch = Native().status_patch(cluster.state, key)
    progress = Progress(
        cluster.profile.read_gang(cluster.state, key), {}, False, status, NATIVE_POD_GROUPS.api_version, ""
    )
    assert patch.status(patch.owner, progress) == status


@pytest.mark.parametrize(("before", "after"), [("Running", "Failed"), ("Failed", None), ("Finished", None)])
async def test_a_coscheduling_group_that_is_not_placed_again_keeps_its_last_phase(harness, before, after):
    harness.lead(*gang("g", 2))
    (await harness.next("/podgroups/g")).reply({"metadata": {"resourceVersion": "7"}, "status": {"phase": before}})
    listing = await harness.next("/pods")
    assert "status.phase!=Pending,status.phase!=Running" in listing.query["fieldSelector"]  # the cache has the others
    listing.page(*({"metadata": {"uid": uid}, "status": {"phase": "Failed"}} for uid in "ab"))
    if after:
        assert (await harness.next("/podgroups/g/status")).json()["status"]["phase"] == after
    else:
        await harness.settle()
        assert not harness.unanswered("/podgroups/g/status")


async def test_a_gang_s_pods_are_listed_again_only_once_one_has_left(harness):
    async def update():
        (await harness.next("/podgroups/g")).reply({"metadata": {"resourceVersion": "7"}, "status": status})

    status = {"phase": "Scheduling", "running": 0, "succeeded": 0, "failed": 0}
    group, *pods = gang("g", 2)
    harness.lead(group, *pods)
    await update()
    (await harness.next("/pods")).page()
    harness.add(gang("g", 3)[3])
    await update()
    await harness.settle()
    assert not harness.unanswered("/pods")
    harness.delete("g-0")
    await update()
    await harness.next("/pods")
