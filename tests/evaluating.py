"""A Cluster that can also ask the NodeEvaluator, and builders for the rules that tests of it share."""

import gzip
import json
from pathlib import Path

from shim.framework.evaluator import NodeEvaluator
from shim.framework.settings import Settings
from shim.planner.status.explain import explain
from shim.plugins.registry import new_profile
from shim.sandbox.objects import HOST, manifest
from tests.cluster import DECODERS, Cluster

CASES = Path(__file__).parent / "cases"


def new_evaluator(**policy):
    return NodeEvaluator(new_profile(Settings(**policy)))


class EvaluatedCluster(Cluster):
    """One NodeEvaluator lives as long as the cluster, as in the scheduler."""

    def __init__(self, *objects, queues=None, **policy):
        super().__init__(
            *(each for each in objects if each["kind"] in DECODERS), queues=queues, settings=Settings(**policy)
        )
        self.evaluator = self.planner.evaluator

    def explain(self, name):
        return explain(self.evaluator, self.state, self.entry(name))

    def best(self, name):
        seated = self.evaluator.select(self.state, self.entry(name))
        return seated and seated.node

    def plan(self, name, node=None):
        """The arguments of `Context.assume`, for that node or else the best."""
        base, entry = self.state, self.entry(name)
        seated = self.evaluator.fits(base, entry, node) if node else self.evaluator.select(base, entry)
        assert seated, self.explain(name).rejected
        planned = base.fork()
        planned.put(seated)
        return base, planned

    def assume(self, name, node=None):
        assert self.context.assume(*self.plan(name, node))
        return self.entry(name).node

    def forget(self, name):
        self.context.forget([self.get(name)["metadata"]["uid"]])

    def bind(self, name, node):
        self.patch(name, spec={"nodeName": node})

    def used(self, node, resource="cpu"):
        return self.state.nodes.by_name[node].used.get(resource, 0)

    def scores(self, name, rule):
        return {node: fit.scores.get(rule) for node, fit in self.explain(name).fits.items()}


def read_case(path):
    return json.loads(gzip.decompress(path.read_bytes()))


def case_name(path):
    return path.name.removesuffix(".json.gz")


def term(app, key=HOST, **fields):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **fields}


def together(*terms):
    return {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": list(terms)}}


def apart(*terms):
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": list(terms)}}


def preferring(weight, wanted):
    """A negative weight is anti-affinity."""
    terms = [{"weight": abs(weight), "podAffinityTerm": wanted}]
    return {
        "podAffinity" if weight > 0 else "podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}
    }


def spread(app, key=HOST, skew=1, hard=True, **fields):
    return term(app, key, maxSkew=skew, whenUnsatisfiable="DoNotSchedule" if hard else "ScheduleAnyway", **fields)


def service(app, namespace="default"):
    return manifest("v1", "Service", app, namespace=namespace, spec={"selector": {"app": app}})
