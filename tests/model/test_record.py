"""The leader's record, as a reader finds it."""

import pytest

from shim.model.errors import UserError
from shim.model.leader_record import RECORD, Record, find_record, lease_name
from shim.model.names import NAME

STORED = (
    '{"version":1,"schedulerNames":["gpu"],"namespace":"ops","configMaps":["q"],"queuesFromFile":true,"scoring":"pack",'
    '"nodeSelector":"pool=gpu","requireTopology":"","preemptForeign":true,"trustUserInfo":true,"addedLater":1}'
)


def lease(text=STORED, namespace="kube-system", name="shim-scheduler.gpu"):
    return {"metadata": {"namespace": namespace, "name": name, "annotations": {RECORD: text}}}


def test_a_stored_record_opens_whole():
    assert find_record([lease()], "gpu") == Record(
        scheduler_names=("gpu",),
        namespace="ops",
        config_maps=("q",),
        queues_from_file=True,
        scoring="pack",
        node_selector="pool=gpu",
        require_topology="",
        preempt_foreign=True,
        trust_user_info=True,
    )


def test_only_the_lease_of_the_name_in_kube_system_counts():
    others = [lease(namespace="tenant"), lease("broken", namespace="tenant"), lease(name="shim-scheduler.other")]
    assert find_record(others, "gpu") is None
    assert find_record([*others, lease()], "gpu").namespace == "ops"


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"version":2}', "has version 2"), ('{"version":1}', "schedulerNames"), ("{", "cannot be read")],
)
def test_a_record_that_cannot_be_read_is_not_taken_as_absent(text, cause):
    with pytest.raises(UserError, match=cause):
        find_record([lease(text)], "gpu")


def test_the_longest_scheduler_name_has_a_valid_lease_name():
    assert NAME.fullmatch(lease_name("a" * 237 + "-" + "b" * 15))
