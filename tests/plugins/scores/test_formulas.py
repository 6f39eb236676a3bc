"""kube-scheduler 1.34's scores: worked out by hand, and as recorded from the real one."""

import pytest

from shim.sandbox.objects import ZONE, container, manifest, node, pod
from tests.evaluating import CASES, EvaluatedCluster, case_name, preferring, read_case, service, spread, term, together

RULES = {
    "TaintToleration": "taints",
    "NodeAffinity": "node affinity",
    "PodTopologySpread": "topology spread",
    "InterPodAffinity": "pod affinity",
    "NodeResourcesFit": "least allocated",
    "NodeResourcesBalancedAllocation": "balanced allocation",
    "ImageLocality": "image locality",
}
RECORDINGS = sorted((CASES / "parity").glob("scores-*.json.gz"))
WEB = {"app": "web"}
ZONED = [node(name, labels={ZONE: zone}) for name, zone in (("n1", "a"), ("n2", "a"), ("n3", "b"))]


def webs(*nodes):
    return [pod(f"web-{number}", labels=WEB, nodeName=name) for number, name in enumerate(nodes)]


def avoided(name, keys):
    return node(name, taints=[{"key": key, "effect": "PreferNoSchedule"} for key in keys])


def with_image(name, mebibytes):
    plain = node(name)
    return plain | {"status": plain["status"] | {"images": [{"names": ["pause:latest"], "sizeBytes": mebibytes << 20}]}}


def liking(*wishes):
    terms = [
        {"weight": weight, "preference": {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}}
        for weight, key, value in wishes
    ]
    return {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}}


def owned(manifest):
    owner = {"kind": "ReplicaSet", "name": "web", "controller": True}
    return manifest | {"metadata": manifest["metadata"] | {"ownerReferences": [owner]}}


REPLICA_SET = manifest("apps/v1", "ReplicaSet", "web", namespace="default", spec={"selector": {"matchLabels": WEB}})
SMALL = [node("n1", 1, "1000Mi"), node("n2", 4, "1000Mi")]

TABLE = {
    "the mean share left": ("least allocated", [*SMALL, pod("a", "500m", "250Mi")], [62, 81]),
    "stand-ins for missing requests": ("least allocated", [*SMALL, pod("b", nodeName="n1"), pod("a")], [70, 88]),
    "an explicit zero stays zero": ("least allocated", [*SMALL, pod("a", 0, 0)], [100, 100]),
    "pod-level requests count only once on a node": (
        "least allocated",
        [
            *SMALL,
            *(pod(n, 0, 0, resources={"requests": {"cpu": 1}}, nodeName=at) for n, at in (("a", ""), ("b", "n2"))),
        ],
        [100, 87],
    ),
    "half the gap between shares": ("balanced allocation", [*SMALL, pod("a", 1, "250Mi")], [62, 100]),
    "no balance without requests": ("balanced allocation", [*SMALL, pod("a")], [0, 0]),
    "untolerated taints against the most": (
        "taints",
        [avoided("n1", "w"), avoided("n2", "x"), avoided("n3", "xyz"), pod("a", tolerations=[{"key": "w"}])],
        [300, 201, 0],
    ),
    "weights against the most": (
        "node affinity",
        [*ZONED, pod("a", affinity=liking((10, ZONE, "a"), (20, "kubernetes.io/hostname", "n1")))],
        [200, 66, 0],
    ),
    "crowding by zone": (  # 3 ln 4 and 1 ln 4 round to 4 and 1
        "topology spread",
        [*ZONED, *webs("n1", "n1", "n2", "n3"), pod("a", topologySpreadConstraints=[spread("web", ZONE, hard=False)])],
        [50, 50, 200],
    ),
    "no score without the key": (
        "topology spread",
        [*ZONED, node("n4"), pod("a", topologySpreadConstraints=[spread("web", ZONE, hard=False)])],
        [200, 200, 200, 0],
    ),
    "a Service's pods spread by default": (  # ln 5 + ln 4 + 6, ln 4 + 6 and 6 round to 9, 7 and 6
        "topology spread",
        [*ZONED, service("web"), *webs("n1"), pod("a", labels=WEB)],
        [132, 176, 200],
    ),
    "so do a controller's": (
        "topology spread",
        [*ZONED, REPLICA_SET, *webs("n1"), owned(pod("a", labels=WEB))],
        [132, 176, 200],
    ),
    "its own wishes": (
        "pod affinity",
        [*ZONED, *webs("n1", "n1", "n1", "n2"), pod("a", affinity=preferring(-10, term("web")))],
        [0, 132, 200],
    ),
    "the wishes and needs of placed pods": (
        "pod affinity",
        [
            *ZONED,
            pod("needs", nodeName="n1", affinity=together(term("web"))),
            pod("wishes", nodeName="n2", affinity=preferring(3, term("web", ZONE))),
            pod("a", labels=WEB),
        ],
        [200, 150, 0],
    ),
    "size times spread": ("image locality", [with_image("n1", 1000), node("n2"), pod("a")], [48, 0]),
    "init containers widen the scale": (
        "image locality",
        [with_image("n1", 1000), node("n2"), pod("a", initContainers=[container("init") | {"image": "other"}])],
        [24, 0],
    ),
}


@pytest.mark.parametrize("case", TABLE)
def test_a_rule_scores_by_its_formula(case):
    rule, objects, expected = TABLE[case]
    scores = EvaluatedCluster(*objects).scores("a", rule)
    assert [scores[name] for name in sorted(scores)] == expected


def test_ties_break_by_name_whatever_the_order_of_arrival():
    assert EvaluatedCluster(node("n3"), node("n1"), node("n2"), pod("a", 1)).best("a") == "n1"


def test_the_recordings_are_there():
    assert len(RECORDINGS) >= 4


@pytest.mark.parametrize("path", RECORDINGS, ids=case_name)
def test_every_score_equals_kube_schedulers(path):
    case = read_case(path)
    cluster = EvaluatedCluster(*case["cluster"]["items"])
    for placement in case["placements"]:
        name, fits = placement["pod"], cluster.explain(placement["pod"]).fits
        for plugin, expected in placement["scores"].items():
            indifferent = max(expected.values())  # a rule that prefers no node gives no scores
            ours = {node: fit.scores.get(RULES[plugin], indifferent) for node, fit in fits.items()}
            assert ours == expected, (name, plugin)
        assert fits[placement["node"]].score == fits[cluster.best(name)].score, name
        cluster.bind(name, placement["node"])
    cluster.check()
