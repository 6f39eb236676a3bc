"""What the benchmarks against a real API server share: the contestants, and measuring them from outside."""

import json
import sys
import threading
import time
from pathlib import Path
from statistics import median

from e2e.support import wait_for
from e2e.support.dockerfile import ALLOCATOR

SHIM, PACK, KUBE, CEILING = "shim", "shim, packing", "kube-scheduler", "writes only"
_RUN = "shim", "run", "--listen=127.0.0.1:0"
_MODULES = {SHIM: _RUN, PACK: (*_RUN, "--scoring=pack"), CEILING: ("e2e.bench.ceiling",)}


def start(sandbox, contestant):
    if contestant == KUBE:
        return sandbox.start_kube_scheduler("shim-scheduler")
    return sandbox.spawn([sys.executable, "-m", *_MODULES[contestant], "--kubeconfig", sandbox.kubeconfig], ALLOCATOR)


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / 100


def peak_mib(process):
    return _mib(process, "VmHWM:")


def resident_mib(process):
    return _mib(process, "VmRSS:")


def _mib(process, key):
    return int(Path(f"/proc/{process.pid}/status").read_text().split(key)[1].split()[0]) / 1024


class Binds:
    """When each pod was bound, by name, as a watch of our own sees it."""

    def __init__(self, api, **selectors):
        self.times = {}
        self.arrived = threading.Event()
        self._watch = api.watch("Pod", fieldSelector="spec.nodeName!=", **selectors)
        self._reader = threading.Thread(target=self._record, daemon=True)
        self._reader.start()

    def wait(self, count):
        wait_for(lambda: len(self.times) >= count or not self._reader.is_alive(), timeout=900)
        assert len(self.times) >= count, "the API server has closed the benchmark's own watch"

    def close(self):
        self._watch.close()

    def _record(self):
        for event in self._watch:
            if event["type"] == "ADDED":
                self.times[event["object"]["metadata"]["name"]] = time.monotonic()
                self.arrived.set()


def alternate(title, trial, contestants, rounds):
    """Machines are noisy: take turns, and print each contestant's medians and their ratios to kube-scheduler's.

    Every other round goes backwards, because a run is slower just after a long one.
    """
    results = {contestant: [] for contestant in contestants}
    for number in range(rounds):
        for contestant in contestants[:: -1 if number % 2 else 1]:
            results[contestant].append(trial(contestant))
            print(f"  {title}, {contestant}: {json.dumps(results[contestant][-1])}", file=sys.stderr, flush=True)
    medians = {who: {key: median(run[key] for run in runs) for key in runs[0]} for who, runs in results.items()}
    for who, figures in medians.items():
        rival = medians.get(KUBE, {}) if who != KUBE else {}
        cells = (f"{k} {v:g}" + (f" ({v / rival[k]:.2f}x)" if rival.get(k) else "") for k, v in figures.items())
        print(f"{title:12}{who:16}{', '.join(cells)}", flush=True)
    return medians
