"""What `helm upgrade` does to the queues. The tests share one release."""

import pytest

from e2e.support import wait_for, why_waiting
from e2e.support.release import Release, Site
from shim.queues import last_good
from shim.sandbox.objects import config_map, namespace, node, pod, priority_class
from tests.chart.rendering import HelmError
from tests.queues.files import file, queue

NAME, HOME = "shim-scheduler", "shim-system"
QUEUES = file(queue("a", guaranteed={"vcore": 2}), queue("b", max={"vcore": 1}))


@pytest.fixture(scope="module")
def release():
    with Site() as site:
        site.api.create_many([namespace(HOME), node("system", cpu=1), node("n1", cpu=2), priority_class("high", 9)])
        release = Release(site, NAME, HOME)
        release.apply("install", queues=QUEUES)
        yield release


def test_a_broken_file_fails_and_changes_nothing(release):
    with pytest.raises(HelmError, match=r"queues\[a\]\.resources\.max\.vcore: lots"):
        release.apply("upgrade", queues=file(queue("a", max={"vcore": "lots"})))
    assert release.site.api.get("ConfigMap", "yunikorn-defaults", HOME)["data"] == {"queues.yaml": QUEUES}


def test_a_file_that_another_config_map_would_hide_fails(release):
    api = release.site.api
    api.create(config_map("yunikorn-configs", {"queues.yaml": file(queue("c"))}, namespace=HOME))
    with pytest.raises(HelmError, match=r"yunikorn-configs has its own queues\.yaml"):
        release.apply("upgrade", queues=QUEUES)
    api.patch("ConfigMap", "yunikorn-configs", {"data": {"queues.yaml": None, "log.level": "INFO"}}, namespace=HOME)
    release.apply("upgrade", queues=QUEUES)


def test_an_upgrade_that_forgets_queues_which_no_leader_has_saved_fails(release):
    api = release.site.api
    with pytest.raises(HelmError, match="would delete the queues"):
        release.apply("upgrade")
    api.patch("ConfigMap", "yunikorn-configs", {"data": {"queues.yaml": QUEUES}}, namespace=HOME)
    release.apply("upgrade")  # they have only moved
    api.patch("ConfigMap", "yunikorn-configs", {"data": {"queues.yaml": None}}, namespace=HOME)
    release.apply("upgrade", queues=QUEUES)


def test_an_upgrade_that_forgets_the_queues_leaves_them_in_force_until_somebody_asks_for_none(release):
    api, kept_in = release.site.api, last_good.last_good_name(NAME)
    replica = release.start("Deployment", NAME, "system").wait_until_ready()
    api.create(pod("owed", 2, labels={"queue": "root.a"}))
    wait_for(lambda: "owed" in api.placements() and last_good.decode(api.get("ConfigMap", kept_in, HOME)))

    release.apply("upgrade")
    assert not api.find("ConfigMap", "yunikorn-defaults", HOME)
    wait_for(lambda: "shim_queue_config_valid 0" in replica.get("/metrics"))
    assert replica.process.stop() == 0
    api.create(pod("urgent", 2, labels={"queue": "root.b"}, priorityClassName="high"))
    replica = release.start("Deployment", NAME, "system").wait_until_ready()
    assert wait_for(lambda: why_waiting(api, "urgent")).startswith("QuotaExceeded")
    assert "shim_queue_config_valid 0" in replica.get("/metrics")

    release.apply("upgrade", queues="none")
    wait_for(lambda: api.get("Pod", "urgent")["status"].get("nominatedNodeName") or "urgent" in api.placements())
    wait_for(lambda: last_good.decode(api.get("ConfigMap", kept_in, HOME)) is None)
    assert "shim_queue_config_valid 1" in replica.get("/metrics")
    assert replica.process.stop() == 0
    release.helm("uninstall")
    assert not api.find("ConfigMap", kept_in, HOME)
