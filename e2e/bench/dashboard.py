"""What an open dashboard costs the binds, at 5,000 nodes and 10,000 waiting pods: python -m e2e.bench.dashboard

The main thread plans and binds flat out in memory, which is the worst case: a scheduler that waits for its API server
has time to spare. The port is served from another thread, as in `shim run`.

Two long runs cannot show a difference of a few percent on a noisy machine. So each refresh is measured alone, where the
effect is large: the binds during one request, against the rate just before it. The time lost is then divided by the
time between two refreshes. It is taken by the process's CPU clock, which other programs hardly disturb, and by the wall
clock, which also counts the waits for Python's lock but needs a quiet machine.
"""

import argparse
import gc
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count, cycle, islice

import numpy as np
import uvloop
from aiohttp.test_utils import TestServer

from e2e.support.wipe import DIRECT
from shim.framework.settings import Settings
from shim.model.membership import QUEUE
from shim.model.node import TOPOLOGY_ANNOTATION
from shim.planner.eviction_record import EvictionRecord, Party
from shim.plugins.gangs.coscheduling import POD_GROUP
from shim.sandbox.objects import node, pod
from shim.service.loop_thread import LoopThread
from shim.service.web import throttle
from shim.service.web.history.timeline import MOST_SAMPLES, SAMPLE_SECONDS, Timeline
from shim.views.summary import ClusterSummary
from tests.numa.machines import GPU, machine
from tests.planner.builders import pod_group
from tests.queues.files import file, queue
from tests.service.web.server import PARTITION, endpoints_for, observed
from tests.simulation import Simulation

GROUPS, TEAMS = ("research", "speech", "vision", "search", "platform"), 40
STATUS_SECONDS, QUIET_SECONDS = 2, 0.15
VIEWS = [
    *("overview", "overview?hours=24", "queues", "queue?id=root.vision", "jobs", "jobs?sort=-gpu"),
    *("job?id=vision-2/job/train-2", "gangs", "waiting", "waiting?q=insufficient", "pods", "pods?q=train-77"),
    *("pods?sort=name", "nodes", "nodes?q=rack%3Dr1+free-gpu>0", "nodes?queue=root.vision", "node?id=node-1"),
    *("racks", "evictions", "usage"),
]
OTHER_ROUTES = [
    *(f"{PARTITION}/{path}" for path in ("queues", "nodes", "applications/active")),
    *("/metrics", "/ws/v1/scheduler/healthcheck"),
]


def large_cluster(nodes, running, waiting):
    """GPU nodes in racks of 16, and 200 teams' Jobs of 1 to 32 pods. Every fourth Job is a gang."""
    teams = [queue(f"team-{number}", guaranteed={GPU: nodes // 50}) for number in range(TEAMS)]
    queues = file(*(queue(name, *teams, max={GPU: 3 * nodes}) for name in GROUPS))
    cluster = Simulation(queues=queues, settings=Settings(topology_levels=("block", "rack")))
    cluster.now, chance = time.time(), random.Random(0)
    report = {TOPOLOGY_ANNOTATION: json.dumps(machine(32, 32, threads=2, gpus=[[0]] * 4 + [[1]] * 4))}
    for number in range(nodes):
        labels = {"block": f"b{number // 256}", "rack": f"r{number // 16}"}
        cluster.add(node(f"node-{number}", 128, "1Ti", labels=labels, annotations=report, resources={GPU: 8}))
    gpus = [f"node-{number}" for number in range(nodes) for _ in range(chance.choice((8, 8, 8, 7, 4, 2)))]
    places = [*((name, 1) for name in gpus), *((name, 0) for name in islice(cycle(gpus), running))][:running]
    places += [("", 16)] * waiting
    for number in count():
        if not places:
            break
        mine, places[:] = places[: (size := chance.choice((1, 1, 2, 4, 8, 16, 32)))], places[size:]
        cluster.add(*_job(number, mine, cluster.now - chance.uniform(0, 40_000)))
        cluster.objects.clear()
    cluster.run()
    gc.freeze()
    return cluster


def _job(number, places, created):
    group, team, name = GROUPS[number % len(GROUPS)], number % 199 % TEAMS, f"train-{number}"
    namespace, labels = f"{group}-{team}", {POD_GROUP: name} if number % 4 == 2 else {}
    if labels:
        yield pod_group(name, len(places)) | {"metadata": {"name": name, "namespace": namespace}}
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": name, "controller": True}
    metadata = {"ownerReferences": [owner], "creationTimestamp": time.strftime("%FT%TZ", time.gmtime(created))}
    for index, (where, gpus) in enumerate(places):
        fields = {"namespace": namespace, "labels": labels | {"job-name": name}, "requests": {GPU: gpus}}
        made = pod(f"{name}-{index}", 8 * gpus or 1, "48Gi" if gpus else "1Gi", nodeName=where, **fields)
        made["metadata"] |= metadata | {"annotations": {QUEUE: f"root.{group}.team-{team}"}}
        yield made | {"status": {"phase": "Running" if where else "Pending"}}


def fill_history(cluster, endpoints):
    """A whole day of samples, and as many evictions as are kept."""
    began, now, state = time.process_time(), time.time(), cluster.state
    one = Timeline().extended(ClusterSummary(state), {}, now)
    print(f"A sample of the history takes {1000 * (time.process_time() - began):.0f} ms, once in {SAMPLE_SECONDS} s")
    series = {path: {name: it.repeat(MOST_SAMPLES) for name, it in each.items()} for path, each in one.series.items()}
    times = tuple(now - SAMPLE_SECONDS * ago for ago in range(MOST_SAMPLES, 0, -1))
    endpoints.history.timeline = Timeline(times, series, one.last_seen)
    placed = [entry for entry in islice(state.pods.values(), 6000) if entry.node][:2001]
    for ago, victim, winner in zip(count(2000, -1), placed, placed[1:], strict=False):
        parties, why = (Party.of(state, victim), Party.of(state, winner)), "its queue is below its guarantee"
        endpoints.handle.evictions.append(EvictionRecord(now - 20 * ago, *parties, victim.node, "guarantee", why))


class Binder:
    def __init__(self, cluster):
        self._cluster, self._serial = cluster, count()

    def until(self, done):
        """Returns how many pods it created, bound and deleted, and the seconds that this took by each clock."""
        cluster, began, binds = self._cluster, clocks(), 0
        while not done():
            names = [f"small-{next(self._serial)}" for _ in range(10)]
            cluster.add(*(pod(name, "10m", annotations={QUEUE: "root.platform.team-0"}) for name in names))
            while any(not cluster.entry(name).pod.node for name in names):
                cluster.carry_out(cluster.plan())
            cluster.delete(*names)
            binds += len(names)
        return binds, clocks() - began

    def alone(self, cpu_seconds):
        end = time.process_time() + cpu_seconds
        return self.until(lambda: time.process_time() > end)


def clocks():
    return np.array([time.process_time(), time.perf_counter()])


def get(url):
    with DIRECT.open(url) as reply:
        return reply.read()


def refresh(binder, readers, url):
    """The readers' CPU seconds, the request's seconds, the page's pause, and the share of binds lost by each clock."""
    (usual, usual_seconds), others = binder.alone(QUIET_SECONDS), time.process_time() - time.thread_time()
    reply = readers.submit(get, url)
    binds, seconds = binder.until(reply.done)
    cpu = time.process_time() - time.thread_time() - others
    body = json.loads(reply.result())
    assert not body.get("data", {}).keys() & {"fault", "gone"}, body
    pause = body.get("pause", STATUS_SECONDS)
    return cpu, seconds[1], pause, *(seconds - usual_seconds * binds / usual) / pause


def measure_views(binder, url, rounds):
    def medians(view):
        return np.median([refresh(binder, readers, f"{url}/dashboard/data/{view}") for _ in range(rounds)], axis=0)

    with ThreadPoolExecutor(1) as readers:
        status, worst = medians("status")[3:], np.zeros(2)
        print(f"{'View':32}{'CPU ms':>8}{'reply ms':>10}{'every s':>9}{'binds lost: CPU clock':>23}{'wall':>7}")
        for view in VIEWS:
            cpu, seconds, pause, *lost = medians(view)
            worst = np.maximum(worst, lost := lost + status)
            print(
                f"{view:32}{1000 * cpu:8.0f}{1000 * seconds:10.0f}{pause:9.1f}{lost[0]:23.1%}{lost[1]:7.1%}", flush=True
            )
    print(f"An open page, with its status, slows binds by at most {worst[0]:.1%} ({worst[1]:.1%} by the wall clock)")


def measure_history(cluster, binder, history):
    spent, notice = [], history.notice

    def timed(*arguments):
        began = time.thread_time()
        notice(*arguments)
        spent.append(time.thread_time() - began)

    history.notice = timed
    observed(cluster, history)
    binds, (seconds, _) = binder.alone(2)
    history.notice = notice
    print(f"Events take {1e6 * sum(spent) / binds:.0f} µs for a pod's whole life, at {binds / seconds:.0f} binds/s")


async def main(args):
    throttle.SHARE = 1e9  # each request then reads a new snapshot at once, as it would after the page's pause
    cluster = large_cluster(args.nodes, args.running, args.waiting)
    endpoints, binder = endpoints_for(cluster), Binder(cluster)
    fill_history(cluster, endpoints)
    measure_history(cluster, binder, endpoints.history)
    async with LoopThread() as port, port.within(TestServer(endpoints.app)) as server:
        url = str(server.make_url("")).rstrip("/")
        measure_views(binder, url, args.rounds)
        for path in (*OTHER_ROUTES, f"/ws/v1/events/batch?start={endpoints.history.events.lowest_id}"):
            began = time.process_time()
            size = len(get(url + path))
            print(f"{path:52}{1000 * (time.process_time() - began):7.0f} ms of CPU, {size / 1000:7.0f} kB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, default in {"--nodes": 5000, "--running": 40_000, "--waiting": 10_000, "--rounds": 5}.items():
        parser.add_argument(flag, type=int, default=default)
    uvloop.run(main(parser.parse_args()))
