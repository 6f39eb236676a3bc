"""Which pods a name finds, and what the commands write on them."""

import msgspec
import pytest

from shim.control import edits
from shim.model.errors import UserError
from shim.model.membership import PLACEHOLDER, PRIORITY, QUEUE
from shim.plugins.registry import new_profile
from shim.views.job_names import pods_of
from tests.planner.builders import members, queued, replicas


def decoded(*manifests):
    return [new_profile().decode_pod(msgspec.json.encode(each)) for each in manifests]


def owned(manifest, kind, name):
    manifest["metadata"]["ownerReferences"] = [{"kind": kind, "name": name, "uid": name, "controller": True}]
    return manifest


PODS = decoded(
    owned(queued("t-0"), "Job", "train"),
    owned(queued("t-1", namespace="other"), "Job", "train"),
    owned(queued("w-0", app="both"), "PyTorchJob", "both"),
    queued("driver", app="spark"),
    owned(queued("executor", app="spark"), "Pod", "driver"),
    owned(queued("d-0", labels={"pod-template-hash": "5f"}), "ReplicaSet", "web-5f"),
    queued("slashed", app="a/\x1b"),
    queued("g"),
    *members("g", 2),
)


@pytest.mark.parametrize(
    ("job", "names"),
    [
        *((job, ["t-0"]) for job in ("train", "job/train", "jobs/train", "Job.batch/train", "po/t-0")),
        *((job, ["w-0"]) for job in ("both", "pytorchjob/both")),
        *((job, ["driver", "executor"]) for job in ("spark", "app/spark")),
        *((job, ["d-0"]) for job in ("web", "deployment/web", "deploy/web", "rs/web-5f")),
        ("app/a/\\x1b", ["slashed"]),
        ("pod/driver", ["driver"]),
        ("pg/g", ["g-0", "g-1"]),
    ],
)
def test_a_job_is_named_as_with_kubectl(job, names):
    assert [pod.name for pod in pods_of(job, "default", PODS)] == names


@pytest.mark.parametrize(("job", "error"), [("g", "write pod/g or podgroup/g"), ("job/trian", "mean job/train")])
def test_a_name_that_is_ambiguous_or_misspelt_is_refused(job, error):
    with pytest.raises(UserError, match=error):
        pods_of(job, "default", PODS)


def test_a_cron_job_is_told_from_a_job_that_is_named_after_a_date():
    def of_job(name):
        made = queued(f"{name}-x")
        owner = {"kind": "Job", "name": name, "controller": True}
        made["metadata"] |= {"ownerReferences": [owner], "creationTimestamp": "2027-01-15T08:00:03Z"}
        return made

    pods = decoded(of_job("nightly-30000000"), of_job("nightly-20270115"))
    assert [pod.name for pod in pods_of("cj/nightly", "default", pods)] == ["nightly-30000000-x"]


def test_a_promotion_passes_earlier_ones():
    ours, other = decoded(queued("a"), queued("b", annotations={PRIORITY: "500"}))
    numbers = [edits.promote(None, now)([ours], [ours, other])[0].annotations[PRIORITY] for now in (100, 900)]
    assert numbers == ["501", "900"]
    assert edits.promote(0, 100)([other], [other])[0].annotations == {PRIORITY: None}


def test_a_path_that_no_label_can_hold_is_written_as_an_annotation():
    pods, path = decoded(queued("a", labels={"queue": "root.a"})), f"root.{'x' * 60}"
    [edit] = edits.move(path)(pods, pods)
    assert (edit.labels, edit.annotations) == ({QUEUE: None, "queue": None}, {QUEUE: path})


def test_only_a_gang_without_an_id_is_held_while_it_moves():
    pods = decoded(*members("g", 1), *members("h", 1, app="h"), *replicas("p", 1))
    assert [edit.fenced for edit in edits.move("root.b")(pods, pods)] == [True, False, False]


@pytest.mark.parametrize(
    ("manifests", "error"),
    [
        ([queued("a", app="job"), queued("b", app="job", nodeName="n1")], "its pod b has started"),
        ([queued("a", app="job"), queued("b", app="job", nodeName="n1", annotations={PLACEHOLDER: "true"})], "hold it"),
        ([owned(queued("a"), "ReplicaSet", "web")], "its pod template"),
    ],
)
def test_a_move_that_would_have_no_effect_is_refused(manifests, error):
    pods = decoded(*manifests)
    with pytest.raises(UserError, match=error):
        edits.move("root.b")(pods[:1], pods)
