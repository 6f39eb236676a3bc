import pytest

from shim.sandbox.objects import GPU
from tests.planner.fleet import H100, L4, MODEL, jobs, machines
from tests.queues.files import config_map, file, queue, release


def cluster(**keys):
    queues = config_map({"queues.yaml": file(queue("a", **keys))})
    return [*machines("H100", 1), *machines("L4", 1), release(), queues]


def test_explain_leaves_out_the_model_whose_limit_is_used_up(shim):
    objects = [*cluster(max={H100: 1}), *jobs("old", 1, "a", nodeName="h100-0"), *jobs("new", 1, "a")]
    (verdict,) = shim("explain -o json", cluster=objects).json["pods"]
    assert (verdict["node"], list(verdict["fits"])) == ("l4-0", ["l4-0"])
    assert verdict["rejected"] == {"h100-0": [f"node(s) would take queue root.a past its limit of {H100}"]}
    assert f"root.a uses 1 {H100} (max 1)" in shim("explain", cluster=objects).words


def test_explain_names_the_queue_whose_selector_is_in_the_way(shim):
    objects = [*cluster(properties={"nodes.selector": f"{MODEL}=L4"}), *jobs("new", 1, "a")]
    (verdict,) = shim("explain -o json", cluster=objects).json["pods"]
    assert verdict["rejected"] == {"h100-0": ["node(s) were outside the nodes.selector of queue root.a"]}


def test_a_dry_run_shows_the_use_of_each_model(shim, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    result = shim("dry-run", cluster=cluster(max={H100: 1, L4: 2}), new=jobs("new", 4, "a"))
    assert result.code == 1
    assert f"{H100} 0 1 1 {L4} 0 2 2" in result.words
    assert "no node" not in result.out + result.err


@pytest.mark.parametrize(
    ("keys", "warning"),
    [
        ({"max": {"nvidia.com/gpu.x": 1}}, f"but no node has nvidia.com/gpu.x; did you mean {GPU}?"),
        (
            {"guaranteed": {"example.com/fpga": 1}},
            "queue root.a names example.com/fpga, but no node has example.com/fpga",
        ),
        ({"max": {f"{GPU}@{MODEL}s=L4": 1}}, f"no node has the label {MODEL}s; did you mean {MODEL}?"),
        ({"max": {f"{GPU}@{MODEL}=h100": 1}}, f"no node has {GPU} with that label; did you mean H100?"),
        ({"limits": [{"users": ["*"], "maxresources": {"amd.com/gpu": 1}}]}, "no node has amd.com/gpu"),
        ({"properties": {"nodes.selector": "pool=none"}}, "no node is within the nodes.selector of queue root.a"),
    ],
)
def test_what_no_node_has_gets_a_warning(shim, keys, warning):
    assert warning in str(shim("dry-run -o json", cluster=cluster(**keys)).json["warnings"])
