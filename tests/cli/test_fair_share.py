"""Fair share over time, through the commands."""

import pytest
from immutables import Map

from shim.cache import usage_record
from shim.cache.usage_history import Account, UsageHistory
from shim.sandbox.objects import GPU, node
from tests.planner.builders import queued
from tests.queues.files import config_map, file, queue, release

HOUR = 3600
HALFLIFE = {"fairshare.halflife": "168h"}
ROOT = {"submitacl": "*", "properties": HALFLIFE}
TEAMS = file(queue("a"), queue("b"), root=ROOT)
GUARANTEED = file(*(queue(name, guaranteed={GPU: 8}) for name in "ab"), root=ROOT)
ON_THE_LEAVES = file(*(queue(name, properties=HALFLIFE) for name in "ab"))


def part_of_the_first(shim, save, queues, jobs, run_times, nodes=1):
    """`jobs` has each side's team, user, hours and GPUs. Each submits 30 hours of the cluster, the first side first."""
    rows = [
        f"{side}-{number},{60 * side},{hours * HOUR},{gpus},{team},{user},{hours * HOUR + 600 if run_times else ''}"
        for side, (team, user, hours, gpus) in enumerate(jobs)
        for number in range(30 * 8 * nodes // (hours * gpus))
    ]
    trace = save("\n".join(["job,submit_s,duration_s,gpus,team,user,limit_s", *rows]), "trace.csv")
    cluster = [node(f"n{number}", resources={GPU: 8}) for number in range(nodes)]
    answer = shim(f"simulate --trace {trace} --queues {save(queues)} -o json", cluster=cluster)
    runs = [(int(job["job"][0]), job["start"], job["end"]) for job in answer.json["jobs"]]
    until = min(max(end for its, _, end in runs if its == side) for side in (0, 1))  # while both have a backlog
    used = [
        sum(jobs[side][3] * max(min(end, until) - start, 0) for its, start, end in runs if its == side)
        for side in (0, 1)
    ]
    return used[0] / sum(used)


@pytest.mark.parametrize("run_times", [False, True], ids=["no run times", "run times"])
@pytest.mark.parametrize(
    ("queues", "jobs", "nodes"),
    [
        (TEAMS, [("a", "ann", 1, 8), ("b", "bob", 3, 8)], 1),
        (ON_THE_LEAVES, [("b", "bob", 3, 8), ("a", "ann", 1, 8)], 1),
        (GUARANTEED, [("a", "ann", 3, 16), ("b", "bob", 2, 16)], 2),
        (TEAMS, [("a", "ann", 1, 8), ("a", "bob", 3, 8)], 1),
        (TEAMS, [("a", "ann", 3, 4), ("b", "bob", 2, 8)], 1),
    ],
    ids=["short first", "long first", "gangs", "users", "small and large"],
)
def test_equals_get_equal_gpu_hours(shim, save, queues, jobs, nodes, run_times):
    assert 0.45 <= part_of_the_first(shim, save, queues, jobs, run_times, nodes) <= 0.55


def test_without_a_half_life_the_older_backlog_wins(shim, save):
    jobs = [("a", "ann", 3, 8), ("b", "bob", 3, 8)]
    assert part_of_the_first(shim, save, file(queue("a"), queue("b")), jobs, run_times=False) == 1


@pytest.mark.parametrize(("version", "placed"), [("1", "b"), ("2", "a")])
def test_a_dry_run_follows_the_history_unless_it_is_unreadable(shim, version, placed):
    history = UsageHistory(Map({("root.a", ""): Account(4e9, HOUR, {"cpu": 1000.0})}))
    kept = config_map({}, usage_record.usage_name("shim-scheduler")) | usage_record.encode(history)
    kept["data"]["version"] = version
    objects = [release(), config_map({"queues.yaml": TEAMS}), kept, node("n1", 1), queued("a", "a"), queued("b", "b")]
    answer = shim("dry-run -o json", cluster=objects)
    assert [each["pod"] for each in answer.json["placed"]] == [f"default/{placed}"]
    assert ("past usage is left out" in answer.out + answer.err) == (version == "2")
