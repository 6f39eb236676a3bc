"""The chart's roles against what the plugins declare."""

import pytest

from shim.framework.settings import Settings
from shim.model.leader_record import Record
from shim.offline.live_source import listed_kinds
from shim.plugins.registry import new_profile
from shim.runtime.rights import scheduler_rights
from tests.chart.rendering import grants, render


@pytest.mark.parametrize("volcano", [False, True])
def test_the_scheduler_has_exactly_the_rights_that_its_code_declares(volcano):
    rendered = render(schedulerNames=["a", "b"], configMaps=["queues"], scheduler={"admitVolcanoGroups": volcano})
    roles = [("ClusterRole", "shim-scheduler"), ("Role", "shim-scheduler"), ("Role", "shim-scheduler-names")]
    granted = {(rendered[r]["metadata"].get("namespace", ""), *each) for r in roles for each in grants(rendered[r])}
    record = Record(scheduler_names=("a", "b"), namespace="shim-system", config_maps=("queues",))
    declared = scheduler_rights(new_profile(Settings(admit_volcano_groups=volcano)), record, "shim-scheduler")
    assert granted == {
        (kind.namespace, kind.group, f"{kind.plural}/{part}".rstrip("/"), verb, name)
        for verb, kind, part, name in declared
    }


def test_a_dry_run_may_list_every_kind_that_it_reads():
    needed = {(kind.group, kind.plural, "list", "") for kind in listed_kinds()}
    assert needed - grants(render()["ClusterRole", "shim-scheduler-dry-run"]) == set()
