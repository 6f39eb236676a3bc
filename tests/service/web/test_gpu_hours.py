"""GPU-hours on the dashboard, as CSV and as counters."""

import csv
import io

import pytest
from immutables import Map

from shim.cache.usage_history import Account, UsageHistory
from shim.sandbox.objects import GPU
from tests.service.web.server import client_for
from tests.simulation import Simulation

USER = '=cmd("a,b")\n'


@pytest.fixture
def client():
    cluster, account = Simulation(), Account(hours={GPU: 2.5})
    cluster.context.set_history(UsageHistory(Map({("root.a", ""): account, ("root.a", USER): account})))
    return client_for(cluster)


async def test_a_users_name_stays_text_in_the_csv(client):
    async with client as opened, opened.get("/gpu-hours.csv") as reply:
        assert list(csv.reader(io.StringIO(await reply.text()))) == [
            ["queue", "user", "resource", "hours"],
            ["root.a", "", GPU, "2.5"],
            ["root.a", '\'=cmd("a,b")\\n', GPU, "2.5"],
        ]


async def test_the_tab_filters_by_user(client):
    async with client as opened:
        assert [(row["queue"], row["hours"]) for row in (await opened.view("usage", q="cmd"))["items"]] == [
            ("root.a", 2.5)
        ]


@pytest.mark.parametrize(("host", "names_users"), [("localhost", True), ("scheduler.example", False)])
async def test_the_counters_name_users_only_to_those_who_may_see_names(client, host, names_users):
    async with client as opened, opened.get("/metrics", headers={"Host": host}) as reply:
        text = await reply.text()
    assert f'shim_queue_gpu_hours_total{{queue="root.a",resource="{GPU}"}} 2.5' in text
    assert ("shim_user_gpu_hours_total{" in text) == names_users
