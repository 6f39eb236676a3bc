"""The commands on a cluster whose nodes and pods take several pages."""

import pytest

from shim.kube import listing
from shim.plugins.gangs.coscheduling import POD_GROUP
from shim.sandbox.objects import namespace, node, pod
from tests.cli.conftest import save, shim  # noqa: F401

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
            proxy.inject(410, path=path, parameter="continue", times=1)
            assert ask(command).json == saved
    assert {each.path for each in proxy.requests if each.fault} == {"/api/v1/pods", "/api/v1/nodes"}


def test_a_list_that_breaks_off_gives_no_answer(ask, proxy):
    proxy.inject(500, path="/pods$", parameter="continue")
    for command in COMMANDS:
        result = ask(command)
        assert (result.code, result.out) == (2, "")
        assert "cannot list all pods" in result.err
    checks = {each["check"]: each["status"] for each in ask("doctor -o json").json["checks"]}
    assert (checks["pods"], checks["crds"]) == ("unchecked", "unchecked")


def test_the_doctor_reads_the_last_page(ask, api):
    api.create(pod("zzz", namespace="team", labels={POD_GROUP: "group"}))
    [crds] = (each for each in ask("doctor -o json").json["checks"] if each["check"] == "crds")
    assert crds["status"] == "failed"
    assert "team/zzz" in crds["details"][0]
