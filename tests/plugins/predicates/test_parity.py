"""Every verdict and message recorded from the real kube-scheduler."""

import pytest

from tests.evaluating import CASES, EvaluatedCluster, case_name, read_case

FAMILIES = ("node", "peers", "volumes", "dra", "gated")
RECORDINGS = [path for family in FAMILIES for path in sorted((CASES / "parity").glob(f"{family}-*.json.gz"))]


def test_the_recordings_are_there():
    assert len(RECORDINGS) >= 80


@pytest.mark.parametrize("path", RECORDINGS, ids=case_name)
def test_a_pod_fits_where_kube_scheduler_says_or_waits_in_its_words(path):
    case = read_case(path)
    cluster = EvaluatedCluster(*case["cluster"]["items"])
    state, nodes = cluster.state, {node.name for node, _ in cluster.state.nodes.existing()}
    for name, expected in case["expected"].items():
        explanation, fits = cluster.explain(name), set(expected["fits"])
        assert (name, set(explanation.fits), explanation.message) == (name, fits, expected.get("message", ""))
        assert explanation.rejected.keys() == nodes - fits, name
        assert {node for node in nodes if cluster.evaluator.fits(state, cluster.entry(name), node)} == fits, name
        assert cluster.best(name) == next(iter(explanation.fits), None), name
    cluster.check()
