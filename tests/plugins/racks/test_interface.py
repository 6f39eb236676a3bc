"""The flag, the leader's record, and what `shim explain` and the dashboard show."""

import json

import pytest

from shim.model.leader_record import RECORD, find_record
from shim.service.web.pages.gangs import describe_gang
from shim.views.summary import ClusterSummary
from tests.cli.conftest import shim as shim
from tests.cli.test_answers import lease
from tests.plugins.racks.test_placement import IN_A_RACK, job, start, tree

NODES = tree(a=[2, 2], b=[3])


@pytest.mark.parametrize(
    ("flag", "record", "levels"),
    [
        ("--topology-levels block,rack", {}, ["block", "rack"]),
        ("", {"topology_levels": "block"}, ["block"]),
        ("--topology-levels=", {"topology_levels": "block"}, []),
        ("", {}, []),
    ],
)
def test_the_levels_are_the_releases_unless_others_are_typed(shim, flag, record, levels):
    result = shim(f"explain default/g-0 -o json {flag}", cluster=[*NODES, *job(3), lease(**record)])
    expected = [{"kind": "placed", "level": level, "used": 1, "fewest": 1} for level in levels]
    assert result.json["pods"][0]["domains"] == expected


@pytest.mark.parametrize("levels", ["a,,b", "a,a", "a=b"])
def test_bad_levels_are_refused(shim, levels):
    result = shim(f"dry-run --topology-levels {levels}", cluster=NODES)
    assert result.code == 2 and "--topology-levels" in result.err


def test_a_record_without_levels_opens():
    old = lease()
    record = json.loads(old["metadata"]["annotations"][RECORD])
    del record["topologyLevels"]
    old["metadata"]["annotations"][RECORD] = json.dumps(record)
    assert find_record([old], "shim-scheduler").topology_levels is None


def test_explain_names_the_roomiest_domain(shim):
    result = shim("explain default/g-0 --topology-levels block,rack", cluster=[*NODES, *job(4, annotations=IN_A_RACK)])
    assert "the roomiest is b/r0, with room for 3 of 4 pods" in result.out


def test_explain_shows_a_running_gang_where_it_is(shim):
    group, *pods = job(3)
    for each, at in zip(pods, ("a0-0", "a1-0", "b0-0"), strict=True):
        each["spec"]["nodeName"] = at
    result = shim("explain default/g-0 --topology-levels block,rack", cluster=[*NODES, group, *pods])
    assert "uses 3, fewest possible 1" in result.out


def test_the_dashboard_has_a_line_for_each_level():
    cluster = start(*NODES, *job(4))
    gang = describe_gang(
        ClusterSummary(cluster.state), cluster.profile.read_gang(cluster.state, cluster.entry("g-0").gang), whole=True
    )
    assert gang["domains"] == [["block", "uses 1, fewest possible 1"], ["rack", "uses 2, fewest possible 2"]]
