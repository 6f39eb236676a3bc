"""The planner at a usual size and at ten times it, along each axis: python -m e2e.bench.growth [AXIS]...

It fails if time or memory grows faster than the job needs. Each figure may grow tenfold, but for one: a pod that ends
frees the same room however many wait for it, so a longer backlog must not make that dearer.
"""

import argparse
import cProfile
import gc
import pstats
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from e2e.bench.growth_axes import AXES
from shim.planner.decisions import Wait
from tests.cluster import Cluster

FACTOR = 10
ENDINGS = 15
SLICE = 128


class Figures(NamedTuple):
    seconds: float
    mib: float
    ending_ms: float


MOST_GROWTH = Figures(15, 13, 15)
"""Beyond the factor, a logarithm and the processor's caches take their part."""
MOST_WITH_THE_BACKLOG = MOST_GROWTH._replace(ending_ms=3)
NEGLIGIBLE = Figures(0.25, 10, 5)
"""Below these, a figure is mostly noise."""


def measure(name, size, profile_rows):
    case = AXES[name][0](size)
    cluster = Cluster(queues=case.queues)
    cluster.grace_seconds = 10**6  # victims stay, terminating
    existing, waiting = ([cluster.change(each) for each in part] for part in (case.existing, case.waiting))
    cluster.now += 60  # past preemption's delay
    gc.collect()
    gc.freeze()
    with _Profile(profile_rows):
        mib, began = _memory_mib("VmRSS"), time.process_time()
        for changes in (existing, waiting):
            cluster.publish(changes)
            _settle(cluster)
        running = sorted((each for each in cluster.state.pods.values() if each.pod.node), key=lambda each: each.pod.key)
        _end(cluster, running.pop(0))  # the first free room starts each waiting gang's timeout
        seconds, mib = time.process_time() - began, _memory_mib("VmHWM") - mib
    gc.freeze()
    with _Profile(profile_rows):
        endings = [_end(cluster, entry) for entry in running[:ENDINGS]]
    return Figures(seconds, mib, 1000 * mean(endings))


def _end(cluster, entry):
    began = time.process_time()
    cluster.now += 0.1
    cluster.remove([entry])
    _settle(cluster)
    return time.process_time() - began


def _settle(cluster):
    while True:
        decisions = cluster.plan(lambda decisions: decisions >= SLICE)
        cluster.carry_out(each for each in decisions if not isinstance(each, Wait))
        due = cluster.next_time()
        if not (decisions or cluster.planner.has_work or (due is not None and due <= cluster.now)):
            return


def _memory_mib(key):
    return int(Path("/proc/self/status").read_text().split(f"{key}:")[1].split()[0]) / 1024


class _Profile(cProfile.Profile):
    def __init__(self, rows):
        super().__init__()
        self._rows = rows

    def __enter__(self):
        if self._rows:
            self.enable()

    def __exit__(self, *_):
        if self._rows:
            self.disable()
            pstats.Stats(self).sort_stats("cumulative").print_stats("shim/", self._rows)


def compare(name, scale, profile_rows):
    """Prints a row. Returns whether the growth is within bounds."""
    usual = max(round(AXES[name][1] * scale), 1)
    with ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1) as fresh:
        small = fresh.submit(measure, name, usual, 0).result()
        large = fresh.submit(measure, name, FACTOR * usual, profile_rows).result()
    growth = MOST_WITH_THE_BACKLOG if name.startswith("waiting") else MOST_GROWTH
    columns = list(zip(small, large, growth, NEGLIGIBLE, strict=True))
    steep = [after > max(most * before, negligible) for before, after, most, negligible in columns]
    cells = (f"{it[0]:8.2f}{it[1]:8.2f}{' !' if bad else '  '}" for it, bad in zip(columns, steep, strict=True))
    print(f"{name:32}{usual:5}", *cells, flush=True)
    return not any(steep)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("axes", nargs="*", metavar="AXIS", help=", ".join(AXES))
    parser.add_argument("--scale", type=float, default=1, help="of the usual sizes")
    parser.add_argument("--profile", type=int, default=0, metavar="ROWS", help="of the larger size")
    options = parser.parse_args()
    get_context("forkserver").set_forkserver_preload(["e2e.bench.growth_axes", "tests.cluster"])
    print(f"{'':32}{'size':>5}", *(f"{title:>16}  " for title in ("CPU s", "MiB", "ms as a pod ends")), flush=True)
    if steep := [name for name in options.axes or AXES if not compare(name, options.scale, options.profile)]:
        sys.exit(f"These grow faster than the job needs: {', '.join(steep)}")


if __name__ == "__main__":
    main()
