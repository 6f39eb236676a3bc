"""1,000 preemptors on 5,000 full nodes, with the planner alone: python -m e2e.bench.preemption [NAME]..."""

import gc
import sys
import time

from shim.planner.decisions import Preempt
from shim.sandbox.objects import GPU, node
from shim.service.slice_clock import OVERDUE_SECONDS, SLICE_SECONDS
from tests.planner.builders import budget, gang, pod_group, queued
from tests.queues.files import file, queue
from tests.simulation import Simulation

NODES, PREEMPTORS = 5000, 1000


class Timed(Simulation):
    """Plans in the slices of the live scheduler, and times those that would run on its event loop."""

    seconds = longest = 0.0

    def plan(self):
        planner, (state, changed) = self.planner, self.context.take_changes()
        began = time.perf_counter()
        planner.update(state, changed, self.now)
        if planner.requeuer.next_time(state) is not None:
            planner.requeue(state, self.now)
        started, in_thread = time.perf_counter(), planner.next_is_long
        overdue = None if in_thread else lambda: time.perf_counter() > started + OVERDUE_SECONDS
        plan = planner.plan(state, self.now, lambda _: time.perf_counter() > started + SLICE_SECONDS, overdue=overdue)
        self.context.assume(plan.base, plan.state)
        ended = time.perf_counter()
        self.seconds, self.longest = (
            self.seconds + ended - began,
            max(self.longest, (started if in_thread else ended) - began),
        )
        return plan.decisions

    def settle(self):
        while (decisions := self.step()) or self.planner.has_work:
            for decision in decisions:
                self.apply(decision)


def measure(running, preemptors, queues=None):
    nodes = [node(f"n{number}", 30, resources={GPU: 8}) for number in range(NODES)]
    sim = Timed(*nodes, *running, queues=queues, slow_victims=True)
    sim.settle()
    sim.add(queued("first", cpu=31))  # as on a running scheduler, the nodes have been read before
    sim.settle()
    sim.seconds = sim.longest = 0
    sim.now += 60
    gc.collect()
    gc.freeze()
    for start in range(0, len(preemptors), 100):  # as a watch delivers them
        sim.add(*preemptors[start : start + 100])
        sim.now += 60  # past the preemption delay
        sim.settle()
    nominees, planned = sum(len(each.nominees) for each in sim.decisions if isinstance(each, Preempt)), sim.seconds
    for start in range(0, len(sim.evicted), 100):
        sim.delete(*sim.evicted[start : start + 100])
        sim.settle()
    placing, sim.seconds = sim.seconds - planned, 0
    sim.delete(running[-1]["metadata"]["name"])
    sim.settle()
    gc.unfreeze()
    return (
        f"{nominees} nominated for {len(sim.evicted)} victims in {planned:.1f} s, placed in {placing:.1f} s; "
        f"{sim.seconds * 1000:.0f} ms when a pod ends; longest hold {sim.longest * 1000:.0f} ms"
    )


def on_every_node(count, queue_of=lambda _: "", **fields):
    return [
        queued(f"old-{number}", queue_of(number), app=f"old-{number // 8}", nodeName=f"n{number // count}", **fields)
        | {"status": {"phase": "Running"}}
        for number in range(NODES * count)
    ]


def arriving(queue_of=lambda _: "", **fields):
    return [
        queued(f"new-{number}", queue_of(number), app=f"new-{number}", priority=1, **fields)
        for number in range(PREEMPTORS)
    ]


def by_priority():
    return measure(on_every_node(30), arriving(cpu=2))


def reclaiming(leaves):
    owed = [queue(f"q{number}", guaranteed={GPU: 2 * PREEMPTORS // leaves}) for number in range(leaves)]
    running = on_every_node(8, lambda number: f"borrower{number // 8 % 10}", requests={GPU: 1})
    queues = file(*owed, *(queue(f"borrower{number}", guaranteed={GPU: 3000}) for number in range(10)))
    return measure(running, arriving(lambda number: f"q{number % leaves}", requests={GPU: 2}), queues)


def in_a_full_queue():
    queues = file(queue("a", max={GPU: NODES * 8}, properties={"preemption.inside": "priority"}))
    return measure(
        on_every_node(8, lambda _: "a", requests={GPU: 1}), arriving(lambda _: "a", requests={GPU: 1}), queues
    )


def blocked_by_a_budget():
    return measure([budget("old", 0), *on_every_node(30, labels={"app": "old"})], arriving(cpu=2))


def gangs():
    groups = [pod_group(f"old-{number}", 8) for number in range(NODES)]
    running = on_every_node(8, requests={GPU: 1})
    for number, each in enumerate(running):
        each["metadata"]["labels"] = gang(f"old-{number // 8}", 1)[1]["metadata"]["labels"]
    new = [
        each for number in range(PREEMPTORS // 4) for each in gang(f"new-{number}", 4, priority=1, requests={GPU: 4})
    ]
    return measure(groups + running, new)


BENCHMARKS = {
    "priority": by_priority,
    "10-queues": lambda: reclaiming(10),
    "1000-queues": lambda: reclaiming(1000),
    "full-queue": in_a_full_queue,
    "budget": blocked_by_a_budget,
    "gangs": gangs,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or BENCHMARKS:
        print(f"{name:14}{BENCHMARKS[name]()}", flush=True)
