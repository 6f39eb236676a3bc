"""How long one valid but outsized pod holds the event loop, on 5,000 nodes: python -m e2e.bench.outsized [WORD]...

Each list, map and annotation that is read of a pod is grown in turn: to the longest at which the pod is still placed,
and to `--kib`, waiting and bound. Random pairs follow. With WORDs, only the paths that contain one are grown.
"""

import argparse
import gc
import json
import sys
import time
from itertools import count
from random import Random

import msgspec

from e2e.bench import workloads
from shim.kube.informer import LARGE_BYTES
from shim.model.change import Change
from shim.model.membership import GANG_PARAMETERS, TASK_GROUP_NAME, TASK_GROUPS, USER_INFO, UserInfo
from shim.model.resources import PODS
from shim.model.task_groups import parse_task_groups
from shim.offline.reading.shapes import ListOf, MapOf, OneOf, Record, Scalar, record, shape_of
from shim.sandbox.objects import HOST, ZONE, pod
from shim.service.slice_clock import OVERDUE_SECONDS, SLICE_SECONDS
from tests.cluster import Cluster
from tests.planner.builders import task_group
from tests.queues.files import file, queue, rule

NODES, RUNNING, MOST_MS = 5000, 15_000, 100
MOST_TURN_MS = 5000
"""Other tenants' long turns wait for one that is under way."""
EACH = "*"
ANNOTATIONS, ANNOTATION_BYTES = ("metadata", "annotations"), 256 * 1024
QUEUES = file(
    queue(
        "default",
        guaranteed={"vcore": 100},
        max={"vcore": 100_000, f"vcore@{ZONE}=zone-0": 50_000},
        limits=[{"groups": ["staff"], "maxresources": {"vcore": 1000}}, {"users": ["*"], "maxapplications": 1000}],
    ),
    rules=[rule("fixed", "root.default", filter={"type": "deny", "groups": ["^guest-.*"]})],
)


def with_json_annotations(shape):
    """A pod's shape, with that of the JSON in place of the text of those annotations."""
    spec, metadata = shape.fields["spec"].fields, shape.fields["metadata"]
    group = record(
        "name minMember minResource",
        **{name: spec[name] for name in ("nodeSelector", "tolerations", "affinity", "topologySpreadConstraints")},
        **dict.fromkeys(("labels", "annotations"), dict[str, str]),
        name=str,
        minMember=int,
        minResource=MapOf(Scalar.QUANTITY),
    )
    notes = metadata.fields["annotations"].fields | {TASK_GROUPS: ListOf(group), USER_INFO: shape_of(UserInfo)}
    return Record(shape.fields | {"metadata": Record(metadata.fields | {"annotations": Record(notes)})})


def collections_in(shape, path=()):
    """The path to each list, map and annotation."""
    match shape:
        case Record(fields):
            for name, field in fields.items():
                yield from collections_in(field, (*path, name))
        case ListOf(inner) | MapOf(inner):
            yield path
            yield from collections_in(inner, (*path, EACH))
        case Scalar.TEXT if path[:-1] == ANNOTATIONS:
            yield path


class Generator:
    """Fills in a shape. A word is new or, where that makes the pod costlier, one that the cluster knows."""

    def __init__(self, random, lengths):
        self._random, self._lengths, self._serial = random, lengths, count(random.randrange(10**6) * 10**5)
        self._known = random.random() < 0.5
        """Whether selectors name labels that nodes and pods have."""

    def make(self, shape, path=()):
        match shape:
            case Record(fields):
                made = {
                    name: self.make(fields[name], (*path, name)) for name in fields if self._wants(shape, path, name)
                }
                return self._valid_requirement(made, path) if {"key", "operator", "values"} <= fields.keys() else made
            case ListOf(item):
                return [self.make(item, (*path, EACH)) for _ in range(self._lengths.get(path, 1))]
            case MapOf(value):
                return {self._fresh(): self.make(value, (*path, EACH)) for _ in range(self._lengths.get(path, 1))}
            case OneOf(words):
                return self._random.choice(words)
            case Scalar.TEXT:
                return self._text(path)
            case Scalar.COUNT if path[-1] == "hostPort":
                return next(self._serial) % 65535 + 1
        return {Scalar.FLAG: False, Scalar.QUANTITY: "1", Scalar.TIME: "2027-01-01T00:00:00Z", Scalar.ANY: {}}.get(
            shape, 1
        )

    def _wants(self, record, path, name):
        """What leads to a grown collection, and inside one whatever else its items need to have an effect."""
        if any(grown[: len(path) + 1] == (*path, name) for grown in self._lengths):
            return True
        if name in record.required or name in ("labelSelector", "matchExpressions", "values", "preference"):
            return len(path) > 1
        if name in ("namespaceSelector", "persistentVolumeClaim", "awsElasticBlockStore"):
            return self._known == (name != "persistentVolumeClaim")
        plain = not isinstance(record.fields[name], Record | ListOf | MapOf)
        return plain and EACH in path and name != "restartPolicy"

    def _valid_requirement(self, made, path):
        """Mostly one that few nodes or pods fail, as those cost the most."""
        if "matchFields" in path:
            return {"key": "metadata.name", "operator": "NotIn", "values": made["values"][:1]}
        operators = ["NotIn", "NotIn", "In"] if made["values"][1:] else ["NotIn", "DoesNotExist"]
        if "nodeAffinity" in path and not made["values"][1:] and self._random.random() < 0.1:
            return made | {"operator": "Gt", "values": [str(next(self._serial))]}
        operator = self._random.choice(operators)
        return made | {"operator": operator, "values": made["values"] if operator.endswith("In") else []}

    def _text(self, path):
        if path in self._lengths:
            return self._random.choice([" ", "1", "a=1,"]) * self._lengths[path]
        if self._known and path[-1] == "topologyKey":
            return self._random.choice([HOST, ZONE])
        if self._known and path[-1] == "key":
            return HOST if "nodeAffinity" in path else "id"
        if path[-1] == "hostIP":
            return f"127.0.{self._random.randrange(256)}.{self._random.randrange(256)}"
        return self._fresh() if path[-1] in ("key", "topologyKey") else f"x{next(self._serial):x}"

    def _fresh(self):
        return f"x.io/{next(self._serial):x}"


class Bench:
    def __init__(self):
        running = [
            pod(
                f"r{i}",
                "10m",
                labels={"app": f"a{i // 30}", "id": f"r{i}" if i % 3 == 0 else ""},
                nodeName=f"node-{i % NODES}",
            )
            for i in range(RUNNING)
        ]
        nodes = workloads.numa_fleet(NODES)
        for number, each in enumerate(nodes):
            each["metadata"]["labels"][ZONE] = f"zone-{number % 3}"
        self.cluster, self._serial = Cluster(*nodes, *running, queues=QUEUES), count()
        self.slowest_decoding = self.turn = 0
        self.shape = with_json_annotations(shape_of(self.cluster.profile.kinds[PODS].wire))
        self._come_and_go(self._encoded({}))
        gc.collect()
        gc.freeze()

    def pod(self, seed, lengths, **spec):
        return self._encoded(Generator(Random(seed), lengths).make(self.shape), **spec)

    def longest_placed(self, seed, path, most):
        """The length up to which no limit refuses the pod, in powers of two."""
        length = 1
        while 2 * length <= most and not self._refused(self.pod(seed, {path: 2 * length})):
            length *= 2
        return length

    def longest_within(self, seed, path, size):
        size = min(size, ANNOTATION_BYTES) if path[:2] == ANNOTATIONS else size
        small, large = (len(self.pod(seed, {path: length})) for length in (1, 65))
        return max((size - small) * 64 // max(large - small, 64), 1)

    def measure(self, raw):
        """Milliseconds of the longest stretch, of an ordinary pod's stay beside this one, and of a turn in a thread."""
        later, self.turn = [], 0
        longest = self._come_and_go(raw, lambda: later.extend(self._come_and_go(self._encoded({})) for _ in range(2)))
        return max(*longest, *(each for times in later for each in times)), sum(later[-1]), self.turn

    def _refused(self, raw):
        made = self.cluster.profile.decode_pod(raw)
        groups = parse_task_groups(made.membership.task_groups)
        return "the limit is" in made.signature.unsupported + (groups if isinstance(groups, str) else "")

    def _encoded(self, grown, **spec):
        name = f"p{next(self._serial)}"
        made = pod(name, "10m", labels={"id": name}, **spec)
        made["metadata"] |= grown.get("metadata", {}) | {"uid": name}
        made["spec"] |= grown.get("spec", {})
        for number, each in enumerate([*made["spec"].get("initContainers", ()), *made["spec"]["containers"]]):
            size = {"cpu": "1" if number < 40 else "10m", "memory": "1Mi"}  # aligned, and within one socket
            given = each.get("resources", {})
            each["resources"] = given | {part: given.get(part, {}) | size for part in ("requests", "limits")}
        if notes := made["metadata"].get("annotations"):
            if notes.keys() & {GANG_PARAMETERS, TASK_GROUP_NAME}:
                notes.setdefault(TASK_GROUPS, [task_group("worker", 2)])
            notes |= {key: json.dumps(each) for key, each in notes.items() if not isinstance(each, str)}
        return msgspec.json.encode(made | {"status": grown.get("status", {})})

    def _come_and_go(self, raw, meanwhile=lambda: None):
        cluster, times = self.cluster, []

        def timed(step):
            began = time.process_time()
            result = step()
            times.append(1000 * (time.process_time() - began))
            return result

        def settle():
            while timed(self._slice):
                if cluster.planner.next_is_long:  # in a thread
                    timed(cluster.plan)
                    self.turn = max(self.turn, times.pop())

        value = timed(lambda: cluster.profile.decode_pod(raw))
        if len(raw) > LARGE_BYTES:  # in a thread
            self.slowest_decoding, times[0] = max(self.slowest_decoding, times[0]), 0
        timed(lambda: cluster.context.apply([Change(PODS.key, value.key, value.uid, value)]))
        times[:2] = [sum(times[:2])]
        settle()
        meanwhile()
        timed(lambda: cluster.context.apply([Change(PODS.key, value.key, value.uid, None)]))
        settle()
        return times

    def _slice(self):
        """As the service's loop plans one. True if there is more to do."""
        context, planner, now, began = self.cluster.context, self.cluster.planner, self.cluster.now, time.process_time()
        state, changed = context.take_changes()
        planner.update(state, changed, now)
        planner.requeue(state, now)
        plan = planner.plan(
            state,
            now,
            lambda _: time.process_time() > began + SLICE_SECONDS,
            overdue=lambda: time.process_time() > began + OVERDUE_SECONDS,
        )
        context.assume(plan.base, plan.state)
        return planner.has_work


def trials(bench, words, seed, size, pairs):
    """For each, the lengths by path, the generator's seed, and the pod's node if it is bound."""
    paths = [path for path in collections_in(bench.shape) if not words or any(w in ".".join(path) for w in words)]
    random, placed = Random(seed), {}
    for path in paths:
        most = bench.longest_within(own := random.random(), path, size)
        placed[path] = bench.longest_placed(own, path, most)
        for length in {placed[path], most}:
            yield {path: length}, own, None
        yield {path: most}, own, "node-0"
    for _ in range(pairs if paths[1:] else 0):
        first, second = random.sample(paths, 2)
        nested = first == second[: len(first)] or second == first[: len(second)]
        lengths = {path: round(placed[path] ** 0.5) if nested else placed[path] // 2 for path in (first, second)}
        yield lengths, random.random(), random.choice([None, "node-0"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kib", type=int, default=1536, help="the size of the largest pods; etcd takes 1536")
    parser.add_argument("--pairs", type=int, default=40)
    parser.add_argument("--show", type=float, default=MOST_MS / 2, help="print the pods that take this many ms")
    args = parser.parse_args()
    bench, results = Bench(), []
    for lengths, seed, home in trials(bench, args.words, args.seed, args.kib * 1024, args.pairs):
        results.append(figures := bench.measure(bench.pod(seed, lengths, nodeName=home)))
        if figures[0] >= args.show or figures[2] >= MOST_TURN_MS / 2:
            grown = ", ".join(f"{length} {'.'.join(path)}" for path, length in lengths.items())
            what = grown.replace("DuringSchedulingIgnoredDuringExecution", "").replace("spec.", "")
            times = "{:6.0f} ms, next pod {:5.1f} ms, long turn {:5.0f} ms".format(*figures)
            print(f"{times}, {'bound  ' if home else 'waiting'} {what}", flush=True)
    longest, later, turn = map(max, zip(*results, strict=True))
    print(f"{len(results)} pods: the longest stretch took {longest:.0f} ms, and the slowest next pod {later:.1f} ms")
    print(f"In their threads, decoding took up to {bench.slowest_decoding:.0f} ms and a turn {turn:.0f} ms")
    sys.exit(longest >= MOST_MS or turn >= MOST_TURN_MS)
