"""Placement by rack: python -m e2e.bench.racks quality FILE | speed

`quality` takes a CSV file with the columns host, block and rack. `speed` makes up 5,000 nodes.
"""

import argparse
import asyncio
import csv
import gc
import time
from collections import Counter
from itertools import accumulate, combinations, pairwise
from pathlib import Path
from random import Random

from shim.framework.settings import Settings
from shim.model.grouping import grouped
from shim.planner.decisions import Bind
from shim.planner.planner import Planner
from shim.plugins.domains.racks.annotations import REQUIRED, SLICE_LEVEL, SLICE_SIZE
from shim.plugins.gangs.coscheduling import POD_GROUP
from shim.sandbox.objects import node, pod
from shim.service.slice_clock import OVERDUE_SECONDS
from tests.cluster import Cluster
from tests.planner.builders import pod_group

SETTINGS = Settings(topology_levels=("block", "rack"))
INDEX = "batch.kubernetes.io/job-completion-index"


def cluster_of(hosts, busy, cpu=1):
    nodes = [node(host, cpu, labels={"block": block, "rack": rack}) for host, (block, rack) in hosts.items()]
    return Cluster(*nodes, *(pod(f"on-{host}", size, nodeName=host) for host, size in busy.items()), settings=SETTINGS)


def with_gang(cluster, size, notes=None):
    """A state in which the gang waits."""
    pods = [pod(f"g-{n}", 1, labels={POD_GROUP: "g", INDEX: str(n)}, annotations=notes) for n in range(size)]
    cluster.add(pod_group("g", size), *pods)
    state = cluster.state
    cluster.delete(*(each["metadata"]["name"] for each in pods))
    return state


def placed_by_rank(decisions):
    return [
        node for _, node in sorted((int(e.entry.pod.labels[INDEX]), e.entry.node) for e in decisions if type(e) is Bind)
    ]


def optimum(blocks, size):
    """By trying every set of blocks, each with its roomiest racks."""
    for count in range(1, len(blocks) + 1):
        racks = []
        for some in combinations(blocks.values(), count):
            totals = accumulate(sorted((room for block in some for room in block.values()), reverse=True))
            racks += [number for number, total in enumerate(totals, 1) if total >= size][:1]
        if racks:
            return count, min(racks)
    return None


def kueue(blocks, size):
    """The blocks and racks that Kueue uses for a pod set that prefers a rack."""

    def take(rooms, wanted):
        """The roomiest first, and for the remainder the tightest that holds it."""
        left, taken = dict(rooms), {}
        while wanted:
            enough = [(room, name) for name, room in left.items() if room >= wanted]
            name = min(enough)[1] if enough else min(left, key=lambda each: (-left[each], each))
            taken[name] = min(left.pop(name), wanted)
            wanted -= taken[name]
        return taken

    if any(room >= size for racks in blocks.values() for room in racks.values()):
        return 1, 1
    chosen = take({name: sum(racks.values()) for name, racks in blocks.items()}, size)
    # Kueue goes down a level among the racks of all the chosen blocks together.
    racks = take({(block, rack): room for block in chosen for rack, room in blocks[block].items()}, size)
    return len({block for block, _ in racks}), len(racks)


def quality(path, seeds):
    with path.open(newline="", encoding="utf-8-sig") as file:
        hosts = {row["host"]: (row["block"], row["rack"]) for row in csv.DictReader(file)}
    print("busy  gangs  ours at the optimum  Kueue's  racks: fewest  ours  Kueue's  extra rank cuts")
    for share in (1 / 3, 1 / 2, 2 / 3):
        sums = Counter()
        for seed in range(seeds):
            busy = dict.fromkeys(Random(seed).sample(sorted(hosts), round(share * len(hosts))), 1)
            free = grouped(place for host, place in hosts.items() if host not in busy)
            blocks, cluster = {block: Counter(racks) for block, racks in free.items()}, cluster_of(hosts, busy)
            for size in range(2, 161):
                state, planner = with_gang(cluster, size), Planner(cluster.profile)
                planner.update(state, state.pending, 0)
                planner.requeue(state, 0)
                decisions = []
                while planner.has_work:
                    plan = planner.plan(state, 0)
                    state, decisions = plan.state, decisions + plan.decisions
                racks = [hosts[host] for host in placed_by_rank(decisions)]
                assert len(racks) == size
                ours = len({block for block, _ in racks}), len(set(racks))
                best, theirs = optimum(blocks, size), kueue(blocks, size)
                cuts = sum(one != other for one, other in pairwise(racks)) - (ours[1] - 1)
                sums.update(gangs=1, ours=ours == best, theirs=theirs == best, cuts=cuts)
                sums.update(fewest=best[1], our_racks=ours[1], their_racks=theirs[1])
        row = "{gangs:7}{ours:21}{theirs:9}{fewest:15}{our_racks:6}{their_racks:9}{cuts:17}".format_map(sums)
        print(f"{share:4.0%}{row}", flush=True)


async def timed(state, planner):
    """As the service's loop plans. Returns the decisions, the seconds, and the longest that another task waited."""
    longest, decisions = 0, []

    async def tick():
        nonlocal longest
        while True:
            before = time.perf_counter()
            await asyncio.sleep(0.001)
            longest = max(longest, time.perf_counter() - before)

    ticker = asyncio.create_task(tick())
    await asyncio.sleep(0)
    began = time.perf_counter()
    planner.update(state, state.pending, 0)
    planner.requeue(state, 0)
    while planner.has_work:
        if planner.next_is_long:
            plan = await asyncio.to_thread(planner.plan, state, 0)
        else:
            due = time.perf_counter() + OVERDUE_SECONDS
            plan = planner.plan(state, 0, lambda _: True, overdue=lambda due=due: time.perf_counter() > due)
        state, decisions = plan.state, decisions + plan.decisions
        await asyncio.sleep(0.002)
    seconds = time.perf_counter() - began
    ticker.cancel()
    return decisions, seconds, longest


def speed():
    hosts, random = {f"n{n}": (f"b{n // 320}", f"r{n // 8 % 40}") for n in range(5000)}, Random(0)
    whole = cluster_of(hosts, dict.fromkeys(random.sample(sorted(hosts), 2500), 1))
    shared = cluster_of(hosts, {host: random.randint(1, 8) for host in hosts}, cpu=8)
    for name, cluster, size, notes in (
        ("one to a node", whole, 1000, None),
        ("one to a node, slices of 4", whole, 1000, {SLICE_LEVEL: "rack", SLICE_SIZE: "4"}),
        ("up to 7 to a node", shared, 1000, None),
        ("up to 7 to a node, one block", shared, 1000, {REQUIRED: "block"}),
        ("one to a node, on the loop", whole, 64, None),
    ):
        state = with_gang(cluster, size, notes)
        gc.collect()
        gc.freeze()
        runs = sorted((asyncio.run(timed(state, Planner(cluster.profile))) for _ in range(3)), key=lambda run: run[1])
        racks, held = [hosts[host] for host in placed_by_rank(runs[1][0])], max(run[2] for run in runs)
        placed = f"{len(racks)} members in {len(set(racks))} racks"
        print(f"{name:32}{placed:28}{runs[1][1]:.3f} s, the loop held for at most {held * 1000:.0f} ms", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("speed")
    on_file = commands.add_parser("quality")
    on_file.add_argument("file", type=Path)
    on_file.add_argument("--seeds", type=int, default=2)
    arguments = parser.parse_args()
    speed() if arguments.command == "speed" else quality(arguments.file, arguments.seeds)
