"""Affinity of any size and with any operator, against a plain reading of the manifests."""

from collections import Counter
from random import Random

import pytest

from shim.cache.affinity_queries import affinity_queries
from shim.cache.existing_terms import ManyTerms
from shim.sandbox.objects import HOST, ZONE, namespace, node, pod
from tests.evaluating import EvaluatedCluster, apart

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
TIERS = {"a": {}, "b": {"k": "1"}, "c": {"k": "2", "l": "1"}}


def draw_selector(random):
    operators = random.choices(["In", "NotIn", "Exists", "DoesNotExist"], k=random.randrange(4))
    return {
        "matchExpressions": [
            {"key": random.choice("klm"), "operator": each, "values": random.sample("123", 2) * each.endswith("In")}
            for each in operators
        ]
    }


def draw_pod(random, name, **spec):
    def term():
        scopes = [{}, {"namespaces": ["a", "b"]}, {"namespaces": ["c"], "namespaceSelector": draw_selector(random)}]
        key = random.choice([HOST, ZONE, "unknown"])
        return {"topologyKey": key, "labelSelector": draw_selector(random), **random.choice(scopes)}

    count = random.choice([1, 2, 20])
    affinity = apart(*(term() for _ in range(count)))
    affinity["podAntiAffinity"][PREFERRED] = [{"weight": n + 1, "podAffinityTerm": term()} for n in range(count)]
    labels = {key: random.choice("123") for key in "klm" if random.random() < 0.6}
    labels |= {f"more-{number}": "" for number in range(random.choice([0, 0, 70]))}
    return pod(name, namespace=random.choice("abc"), labels=labels, affinity=affinity, **spec)


def selects(selector, labels):
    return all(
        {
            "In": labels.get(each["key"]) in each["values"],
            "NotIn": labels.get(each["key"]) not in each["values"],
            "Exists": each["key"] in labels,
            "DoesNotExist": each["key"] not in labels,
        }[each["operator"]]
        for each in selector["matchExpressions"]
    )


def matches(term, owner, other, by_label=selects):
    home = other["metadata"]["namespace"]
    covered = home in term.get("namespaces", [owner["metadata"]["namespace"]])
    covered |= "namespaceSelector" in term and by_label(term["namespaceSelector"], TIERS[home])
    return covered and selects(term["labelSelector"], other["metadata"]["labels"])


def weighted_terms(manifest):
    required, preferred = manifest["spec"]["affinity"]["podAntiAffinity"].values()
    return [(True, 1, each) for each in required] + [(False, -e["weight"], e["podAffinityTerm"]) for e in preferred]


def as_incoming(selector, labels):
    """For a new pod's own terms, kube-scheduler takes every namespace if the selector matches one without labels."""
    return selects(selector, labels) or selects(selector, {})


@pytest.mark.parametrize("seed", range(4))
def test_counts_and_effects_equal_a_plain_reading(seed):
    random, running = Random(seed), {}
    cluster = EvaluatedCluster(*(node(f"n{row}", labels={ZONE: "z"}) for row in range(3)))
    cluster.add(*(namespace(name, labels=labels) for name, labels in TIERS.items()))
    for number in range(12):
        cluster.add(new := draw_pod(random, f"new-{number}"))
        cluster.add(bound := draw_pod(random, f"p{number}", nodeName=f"n{random.randrange(3)}"))
        running[f"{bound['metadata']['namespace']}/p{number}"] = bound
        if number % 4 == 3:
            cluster.delete(gone := random.choice(list(running)))
            del running[gone]
        state, ours = cluster.state, cluster.entry(f"{new['metadata']['namespace']}/new-{number}").pod
        cycle, queries = cluster.evaluator.cycle(state), affinity_queries(ours, state.listers)
        for (*_, query), (*_, term) in zip(queries.apart + queries.preferred, weighted_terms(new), strict=True):
            homes = [each["spec"]["nodeName"] for each in running.values() if matches(term, new, each, as_incoming)]
            assert cycle.count(query, queries)[:3].tolist() == [homes.count(f"n{row}") for row in range(3)]
        found, expected, tier = Counter(), Counter(), state.listers.namespace_labels(ours.namespace)
        for (key, hard, weight), counts in state.affinity.effects_on(ours.namespace, ours.labels, tier, {HOST, ZONE}):
            found.update({(key, hard, f"n{row}"): weight * pods for row, pods in counts.by_row().items()})
        for other in running.values():
            for hard, weight, term in weighted_terms(other):
                if term["topologyKey"] != "unknown" and matches(term, other, new):
                    expected[term["topologyKey"], hard, other["spec"]["nodeName"]] += weight
        assert found == expected
    cluster.check()


def others_than(job):
    rules = [{"key": "job", "operator": "Exists"}, {"key": "job", "operator": "NotIn", "values": [job]}]
    return {"topologyKey": HOST, "labelSelector": {"matchExpressions": rules}}


def test_with_one_job_for_each_node_a_pod_meets_two_selectors_however_many_jobs_there_are():
    cluster = EvaluatedCluster(*(node(f"n{number}") for number in range(20)))
    for job in map(str, range(20)):
        cluster.add(*(pod(name + job, labels={"job": job}, affinity=apart(others_than(job))) for name in "ab"))
    assert len({cluster.assume(f"a{job}") for job in range(20)}) == 20
    assert all(cluster.best(f"b{job}") == cluster.entry(f"a{job}").node for job in range(20))
    index, labels = cluster.state.affinity, cluster.entry("b7").pod.labels
    assert [len(list(each.candidates("default", labels))) for each in (index._queries, index._existing_terms)] == [2, 2]


def test_a_bound_pod_with_many_terms_is_one_entry_of_the_index():
    cluster = EvaluatedCluster(
        node("n1"), pod("p", nodeName="n1", affinity=apart(*map(others_than, map(str, range(500)))))
    )
    assert [type(each) for each in cluster.state.affinity.existing_terms] == [ManyTerms]


def test_a_resource_that_no_node_offers_gets_no_column():
    cluster = EvaluatedCluster(node("n1"), pod("p", nodeName="n1", requests={"example.com/new": 2}))
    assert "example.com/new" not in cluster.state.nodes.free.names()
    cluster.add(node("n1", resources={"example.com/new": 3}))
    assert cluster.state.nodes.free["example.com/new"][0] == 1
    cluster.check()
