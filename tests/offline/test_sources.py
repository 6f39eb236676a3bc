"""A cluster from a file. Large JSON takes a quicker way, which must agree with the careful one."""

import json
from pathlib import Path

import msgspec
import pytest

from shim.model.errors import UserError
from shim.offline import live_source, sources
from shim.offline.reading import objects
from shim.offline.reading.kinds import all_kinds, known_kinds
from shim.sandbox.objects import config_map, manifest, node, pod
from tests.offline.builders import as_list, workload


@pytest.fixture(params=["small", "large"])
def size(request, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr(objects, "LARGE_BYTES", 0)


@pytest.mark.usefixtures("size")
class TestEitherWay:
    def test_only_what_scheduling_reads_is_kept(self, load):
        knative = manifest("serving.knative.dev/v1", "Service", "web", spec={"selector": 5})
        maps = config_map("yunikorn-configs", {}), config_map("other", {"a": []})
        inventory = load(as_list(node("n1"), pod("a"), knative, manifest("v1", "Secret", "s"), *maps))
        held = {kind.name: names for kind in all_kinds() if (names := inventory.names(kind.name))}
        assert held == {"Node": ["n1"], "Pod": ["a"], "ConfigMap": ["yunikorn-configs"]}
        assert inventory.warnings == []

    def test_items_of_a_typed_list_get_their_kind_and_namespace(self, load):
        inventory = load({"kind": "PodList", "apiVersion": "v1", "items": [{"metadata": {"name": "a"}, "spec": {}}]})
        metadata = {"name": "a", "namespace": "default"}
        assert list(inventory.objects("Pod")) == [{"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {}}]
        assert inventory.warnings == ["in.yaml holds no nodes; `shim dump` writes all that a dry run reads"]

    @pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
    def test_lists_may_follow_one_another_in_any_encoding(self, load, encoding):
        text = "\r\n".join(json.dumps(as_list(each)) for each in (node("n1"), pod("a"), pod("a"), pod("b")))
        inventory = load(text.encode(encoding))
        assert (inventory.names("Node"), inventory.names("Pod")) == (["n1"], ["a", "b"])

    def test_one_object_needs_no_list(self, load):
        assert load(node("n1")).names("Node") == ["n1"]

    def test_numbers_and_nulls_are_mended(self, load):
        inventory = load(as_list(pod("a", overhead={"cpu": 0.5}, tolerations=None, containers=[])))
        spec = {"schedulerName": "shim-scheduler", "containers": [], "overhead": {"cpu": "0.5"}}
        assert inventory.get("Pod", "a")["spec"] == spec

    @pytest.mark.parametrize(("old", "new"), [('"2"', '"two"'), ('"3"', "[3]"), ('"b"', "{}")])
    def test_a_fault_is_given_its_line(self, load, old, new):
        text = json.dumps(as_list(pod("z", overhead={"cpu": 1}), pod("a", 2), pod("b", 3)), indent=2)
        line = text[: text.index(old)].count("\n") + 1
        with pytest.raises(UserError, match=f"in.yaml:{line}: .* must be"):
            load(text.replace(old, new))

    def test_a_misspelt_kind_is_not_passed_over(self, load):
        with pytest.raises(UserError, match="did you mean Node"):
            load(as_list(node("n1") | {"kind": "NODE "}))

    def test_a_dump_that_was_cut_off_is_refused(self, load):
        with pytest.raises(UserError, match=r"in.yaml:2: not valid JSON: it ends too early"):
            load('{"kind": "List",\n"items": [')


def test_a_large_dump_stays_unparsed(load, monkeypatch):
    monkeypatch.setattr(objects, "LARGE_BYTES", 0)
    assert [type(raw) for raw in load(as_list(pod("a", "500m", "1Gi"))).raw("Pod")] == [msgspec.Raw]


def test_no_kubeconfig_is_an_empty_cluster_only_where_none_is_needed(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    nothing = {"kubeconfig": None, "context": None, "cluster_file": None}
    assert sources.load_cluster(**nothing, required=False).names("Node") == []
    with pytest.raises(UserError, match="no kubeconfig"):
        sources.load_cluster(**nothing)
    (tmp_path / "absent").write_text("[broken")
    with pytest.raises(UserError, match="absent"):
        sources.load_cluster(**nothing, required=False)


def test_a_file_and_a_live_cluster_exclude_each_other():
    with pytest.raises(UserError, match="leave out --kubeconfig and --context"):
        sources.load_cluster(kubeconfig=None, context="prod", cluster_file=Path("cluster.json"))


@pytest.mark.parametrize("version", ["extensions/v1beta1", "apps/v1beta2", "v1"])
def test_a_workload_of_a_version_that_no_server_serves_is_refused(apply, version):
    (refused,), _ = apply(workload() | {"apiVersion": version})
    assert refused.accepted == 0
    assert f"a Deployment has apiVersion apps/v1, not {version}" in refused.refusal


def test_every_kind_is_listed_live_but_controllers_whose_pods_name_them():
    listed = {"ConfigMap", "Lease", *(known_kinds()[resource.key].name for resource in live_source.listed_kinds())}
    assert listed == {kind.name for kind in all_kinds()} - {"Job", "CronJob", "DaemonSet", "DumpNotes"}
