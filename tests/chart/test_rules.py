"""The chart's roles against what the plugins declare."""

from shim.offline.sources import listed_kinds
from shim.plugins.registry import new_profile
from tests.chart.rendering import grants, render


def test_the_scheduler_may_follow_every_kind_that_it_reads():
    needed = {(kind.group, kind.plural, verb, "") for kind in new_profile().kinds for verb in ("list", "watch")}
    assert needed - grants(render()["ClusterRole", "shim-scheduler"]) == set()


def test_a_dry_run_may_list_every_kind_that_it_reads():
    needed = {(kind.group, kind.plural, "list", "") for kind in listed_kinds()}
    assert needed - grants(render()["ClusterRole", "shim-scheduler-dry-run"]) == set()
