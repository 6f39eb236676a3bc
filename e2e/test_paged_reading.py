"""The commands on a cluster whose nodes and pods take several pages."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from e2e.support import wait_for
from e2e.support.proxy import Fault
from shim.kube import listing
from shim.model.resources import PODS
from shim.offline import live_source
from shim.plugins.gangs.coscheduling import POD_GROUP
from shim.sandbox.objects import manifest, namespace, node, pod
from tests.cli.conftest import save, shim  # noqa: F401
from tests.cli.test_answers import lease

COMMANDS = "jobs -A", "queues", "nodes", "explain team/waiting-1", "dry-run"


@pytest.fixture
def ask(api, proxy, shim, monkeypatch):  # noqa: F811
    monkeypatch.setattr(listing, "PAGE_SIZE", 3)
    api.create_many([namespace("team"), *(node(f"n{i}", 4) for i in range(8))])
    api.create_many(pod(f"running-{i}", 1 + i % 3, nodeName=f"n{i}", namespace="team") for i in range(8))
    api.create_many(pod(f"waiting-{i}", 3, namespace=("default", "team")[i % 2]) for i in range(8))
    return lambda command: shim(f"{command} --kubeconfig {proxy.kubeconfig}")


def test_the_answers_are_those_for_a_dump_also_after_a_list_has_expired(ask, proxy, shim):  # noqa: F811
    assert ask("dump -o dump.json").code == 0
    for command in (f"{each} -o json" for each in COMMANDS):
        saved = shim(f"{command} --cluster dump.json").json
        assert ask(command).json == saved
        for path in "/pods$", "/nodes$":
            proxy.heal()
            proxy.inject(410, path=path, query="continue", times=1)
            assert ask(command).json == saved
    assert {each.path for each in proxy.requests if each.fault} == {"/api/v1/pods", "/api/v1/nodes"}


def test_a_list_that_breaks_off_gives_no_answer(ask, proxy):
    proxy.inject(500, path="/pods$", query="continue")
    for command in COMMANDS:
        result = ask(command)
        assert (result.code, result.out) == (2, "")
        assert "cannot list all nodes and pods" in result.err
    checks = {each["check"]: each["status"] for each in ask("doctor -o json").json["checks"]}
    assert (checks["pods"], checks["crds"]) == ("unchecked", "unchecked")


def test_the_doctor_reads_to_the_last_page_also_after_a_list_has_expired(ask, api, proxy):
    api.create_many(
        pod(name, namespace=home, labels={POD_GROUP: "g"}) for home, name in [("default", "a"), ("team", "z")]
    )
    expiry = proxy.inject(410, path="/pods$", query="continue", times=1)
    [crds] = (each for each in ask("doctor -o json").json["checks"] if each["check"] == "crds")
    assert (crds["status"], expiry.hits) == ("failed", 1)
    assert crds["details"][0].endswith(": default/a, team/z")


def test_a_pod_that_is_bound_between_two_lists_holds_its_room(ask, api, proxy, monkeypatch):
    monkeypatch.setattr(live_source, "MANY_PODS", 0)
    renewed = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    api.create(lease() | {"spec": {"holderIdentity": "leader", "renewTime": renewed}})
    api.create(pod("theirs", 3, schedulerName="default-scheduler"))
    assert ask("explain team/waiting-1 -o json").json["pods"][0]["fits"].keys() == {"n0", "n3", "n6"}
    proxy.requests.clear()
    delay = proxy.inject(Fault.DELAY, path="^/api/v1/pods$", query="limit=3")

    def bind():
        wait_for(
            lambda: sum(each.query.get("resourceVersion") == "0" and each.status == 200 for each in proxy.requests) == 2
        )
        api.request(
            "POST",
            PODS.path("default", "theirs", "binding"),
            manifest("v1", "Binding", "theirs", target={"name": "n0"}),
        )
        proxy.remove(delay)

    with ThreadPoolExecutor() as pool:
        binding = pool.submit(bind)
        assert ask("explain team/waiting-1 -o json").json["pods"][0]["fits"].keys() == {"n3", "n6"}
        binding.result()
