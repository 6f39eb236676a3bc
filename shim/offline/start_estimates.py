"""Start estimates for a dry run and for `shim explain`."""

import time

from shim.cache.state import State
from shim.kube.timestamps import rfc3339
from shim.offline.reading.shapes import Json
from shim.offline.scenario import Scenario
from shim.simulator.start_estimates import StartEstimate, estimate_starts
from shim.views.start_notes import note_of

_CPU_SECONDS = 5.0
_MOST_NAMED = 10


def start_estimates(scenario: Scenario, state: State) -> dict[str, StartEstimate]:
    if not scenario.inventory.has_all_waiting_pods:
        notes = ((uid, note_of(state.pods[uid].pod)) for uid in state.pending)
        return {uid: StartEstimate(note.place, note.by) for uid, note in notes if note}
    deadline = time.thread_time() + _CPU_SECONDS
    return estimate_starts(state, scenario.profile, scenario.now, lambda: time.thread_time() > deadline)


def estimate_fields(estimate: StartEstimate | None) -> Json:
    return {
        "startEstimate": estimate and estimate.at and rfc3339(estimate.at),
        "placeInQueue": estimate and estimate.place,
        "withoutRunTime": [each.pod.key for each in estimate.unlimited[:_MOST_NAMED]] if estimate else [],
    }
