import gzip

import pytest

from shim.model.pod import RUN_TIME_ANNOTATION
from shim.sandbox.devices import claim_template, claims, device_class, device_slice
from shim.sandbox.objects import GPU, node, pod
from tests.offline.builders import ephemeral_volume, storage_class, template, workload
from tests.queues.files import file, queue

CLUSTER = [node(f"n{number}", resources={GPU: 8}) for number in (1, 2)]
TRACE = "job,submit_s,duration_s,gpus,team\n1,0,3600,12,a\n2,60,3600,8,b\n3,120,600,4,b\n"
TIMES = {"1": (0, 0, 3600), "2": (60, 3600, 7200), "3": (120, 120, 720)}


@pytest.fixture
def simulate(shim, save):
    def run(trace=TRACE, flags="-o json", name="trace.csv", cluster=CLUSTER):
        path = save(trace if isinstance(trace, bytes) else trace.encode(), name)
        return shim(f"simulate --trace {path} {flags}", cluster=cluster)

    return run


def times(answer):
    return {job["job"]: (job["submit"], job["start"], job["end"]) for job in answer["jobs"]}


def test_a_trace_is_played_on_its_own_clock_and_summed_up(simulate):
    result = simulate()
    summary = result.json["summary"]
    assert (result.code, times(result.json)) == (0, TIMES)
    assert [job["queue"] for job in result.json["jobs"]] == ["root.a", "root.b", "root.b"]
    assert (summary["all"]["meanWait"], summary["all"]["hours"], summary["occupancy"]) == (1180, 20.667, 0.6458)
    assert summary["byQueue"]["root.b"]["meanSlowdown"] == pytest.approx((7140 / 3600 + 1) / 2, abs=0.001)
    assert {size: each["jobs"] for size, each in summary["bySize"].items()} == {"4 to 7": 1, "8 to 15": 2}
    assert simulate().out == result.out


@pytest.mark.parametrize(
    "saved",
    [
        TRACE.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig"),
        TRACE.replace(",", "\t").encode("utf-16"),
        "Jobs of May,,,,\n,,,,\n" + TRACE.replace(",", ", ").replace("submit_s", "Submit S") + ",,,,\n\n",
        '"team","gpus","note","duration_s","submit_s","job"\nb,4.0,"x,\ny",600,120,3\nb,8,,3600,60,2\na,12,,3.6e3,0,1',
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(simulate, saved):
    assert times(simulate(saved).json) == TIMES


def test_swf_may_be_gzipped_and_leaves_out_jobs_that_never_ran(simulate):
    swf = f"; A header\n1 5 -1 100 3 -1 -1 -1 200{' -1' * 9}\n2 6 -1 -1 1 -1 -1 1 200{' -1' * 9}\n"
    result = simulate(gzip.compress(swf.encode()), name="trace.swf.gz")
    assert (times(result.json), result.json["summary"]["all"]["hours"]) == ({"1": (5, 5, 105)}, 0.083)
    assert "1 of the trace's jobs never ran" in result.err


@pytest.mark.parametrize(
    ("trace", "name", "cause"),
    [
        (TRACE + "4,soon,1,1,a", "t.csv", "line 5: submit_s is 'soon'"),
        (TRACE + "4,1,nan,1,a", "t.csv", "line 5: duration_s is 'nan'"),
        (TRACE + "4,1,-1,1,a", "t.csv", "line 5: duration_s is '-1'"),
        (TRACE + "4,1,1,0.5,a", "t.csv", "line 5: gpus is '0.5', which is not a whole number"),
        (TRACE.replace(",", ";") + "4;1.148;1;1;a", "t.csv", "line 5: submit_s is 1.148, which may mean thousands"),
        (TRACE + "4,1,1,1", "t.csv", "line 5: team is empty"),
        (TRACE + "4,1,1,500,1,a", "t.csv", "line 5: 6 cells, where the header has 5"),
        (TRACE + "2,1,1,1,a", "t.csv", "line 5: job 2 is on line 3 too"),
        (TRACE + '4,1,1,1,"a', "t.csv", "line 5: unexpected end of data"),
        (TRACE.replace("gpus", "gpu"), "t.csv", "line 1: the header has no column gpus; is gpu meant?"),
        (TRACE.partition("\n")[0], "t.csv", "it holds no job"),
        ("; header\n1 2 3", "t.swf", "line 2: 3 fields, where the format has 18"),
        (TRACE, "t.csv.gz", "Not a gzipped file"),
        (gzip.compress(TRACE.encode(), mtime=0)[:-9], "t.csv.gz", "ended before"),
    ],
)
def test_a_bad_trace_is_refused_with_its_line_and_the_cause(simulate, trace, name, cause):
    result = simulate(trace, name=name)
    assert (result.code, result.out) == (2, "")
    assert cause in result.err


def test_a_job_that_never_starts_says_why_and_stops_no_other(simulate, save):
    queues = save(file(queue("a", max={GPU: 8}), queue("b")).encode(), "queues.yaml")
    jobs = simulate(TRACE + "4,130,1,17,b\n", f"-o json --queues {queues}").json["jobs"]
    assert [job["start"] for job in jobs] == [None, 60, 120, None]
    assert "may use at most 8 nvidia.com/gpu" in jobs[0]["reason"]
    assert jobs[3]["reason"] == "it is larger than the cluster's 16 nvidia.com/gpu"


def test_two_queue_files_are_compared_and_an_evicted_job_starts_from_scratch(simulate, save):
    trace = "job,submit_s,duration_s,gpus,team\n1,0,7200,16,a\n2,3570,600,8,b\n"
    shares = (queue("a"), queue("b")), (queue("a"), queue("b", guaranteed={GPU: 8}))
    flags = " ".join(f"--queues {save(file(*each).encode(), f'{n}.yaml')}" for n, each in enumerate(shares))
    answer = simulate(trace, f"{flags} -o json").json
    (other,) = answer["others"]
    assert times(answer) == {"1": (0, 0, 7200), "2": (3570, 7200, 7800)}
    assert times(other) == {"1": (0, 0, 11400), "2": (3570, 3600, 4200)}
    assert (other["summary"]["all"]["hoursLost"], other["jobs"][0]["evictions"]) == (16, 2)
    assert "GPU-hours lost to eviction 0.0 16.0" in simulate(trace, flags).words


def test_the_clusters_pods_and_the_manifests_run_for_their_run_times(shim):
    def job(name, run_time, **fields):
        return pod(name, 8, annotations={RUN_TIME_ANNOTATION: run_time}, **fields)

    new = [job("second", "1h"), job("third", "10m"), pod("service", 9)]
    answer = shim("simulate -o json", cluster=[node("n1", 8), job("first", "30m", nodeName="n1")], new=new).json
    assert list(times(answer).values()) == [(0, 1800, 5400), (0, 5400, 6000), (0, None, None)]


@pytest.mark.parametrize("output", ["text", "html"])
def test_a_teams_name_stays_text(simulate, output):
    out = simulate(TRACE + "4,1,1,17,<script>\x1b[2J\n", f"-o {output}").out
    assert "\x1b" not in out
    assert ("&lt;script&gt;\\x1b[2J" if output == "html" else "<script>\\x1b[2J") in out


@pytest.mark.parametrize(
    "own",
    [{"resourceClaims": claims("gpu", templates=True)}, {"volumes": [ephemeral_volume()]}],
    ids=["claim", "volume"],
)
def test_a_victim_comes_back_with_a_claim_of_its_own(shim, save, own):
    cluster = [node("n1", 8, resources={GPU: 8}), device_class(), claim_template("gpu"), storage_class()]
    cluster.append(device_slice("n1", 1))
    pods = template(schedulerName="shim-scheduler", **own)
    pods["metadata"]["annotations"] = {RUN_TIME_ANNOTATION: "1h"}
    pods["spec"]["containers"][0]["resources"] = {"limits": {GPU: 8}}
    trace = save(b"job,submit_s,duration_s,gpus,team\n1,570,600,8,b\n", "trace.csv")
    queues = save(file(queue("default"), queue("b", guaranteed={GPU: 8})).encode(), "queues.yaml")
    answer = shim(
        f"simulate -o json --trace {trace} --queues {queues}", cluster=cluster, new=[workload(pods=pods)]
    ).json
    assert list(times(answer).values()) == [(0, 0, 4800), (570, 600, 1200)]


def test_a_workload_of_no_pods_is_no_job(shim):
    answer = shim("simulate -o json", cluster=CLUSTER, new=[workload(replicas=0), pod("one", 1)]).json
    assert list(times(answer).values()) == [(0, 0, None)]
