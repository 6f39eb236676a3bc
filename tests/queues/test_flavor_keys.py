"""Reading keys of the form RESOURCE@LABEL=VALUE."""

import pytest

from shim.queues.loading import load_queues
from shim.queues.namespace_quota import QUOTA, namespace_quota
from tests.queues.files import config, file, queue

X, Y = "nvidia.com/gpu@model=x", "nvidia.com/gpu@model=y"


def test_the_resource_is_read_as_in_a_plain_key_and_the_label_as_written():
    written = {
        "vcore@pool=A": "500m",
        "CPU@pool=b": 2,
        "requests.memory@node.kubernetes.io/instance-type=p5.48xl": "1Gi",
    }
    assert config(queue("a", max=written)).queues["root.a"].max == {
        "cpu@pool=A": 500,
        "cpu@pool=b": 2000,
        "memory@node.kubernetes.io/instance-type=p5.48xl": 2**30,
    }


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        *(
            (queue("a", max={f"pods@{label}": 1}), "write RESOURCE@LABEL=VALUE")
            for label in ("", "H100", "m=", "m = x", "m=x,n=y", "m!=x")
        ),
        (queue("a", max={"nvidia.com/gpus@model=x": 1}), "did you mean nvidia.com/gpu?"),
        (queue("a", max={"memory@model=x": 64}), "add a unit"),
        (queue("a", queue("b", max={X: 3}), max={X: 2}), f"has max {X} 3, above the 2"),
        (queue("a", guaranteed={X: 2, Y: 2}, max={"nvidia.com/gpu": 3}), "guaranteed nvidia.com/gpu 4, above its max"),
        (
            queue("a", queue("b", guaranteed={X: 2}), queue("c", guaranteed={Y: 2}), max={"nvidia.com/gpu": 3}),
            "guaranteed nvidia.com/gpu 4 in all",
        ),
    ],
)
def test_a_mistake_is_refused_with_its_cause(mistake, cause):
    (error,) = load_queues(file(mistake)).errors
    assert cause in error.message


def test_a_namespaces_quota_with_a_label_is_not_taken_for_no_limit():
    (warning,) = namespace_quota({QUOTA: f'{{"{X}": 1}}'}).warnings
    assert "only a queue file" in warning
