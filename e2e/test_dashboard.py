"""The dashboard in headless Chromium, in front of the real `shim run`.

The tests share one cluster, scheduler and browser. Each adds objects under names of its own, and none needs another.
"""

import csv
import io
import json
import signal
from urllib.parse import quote

import pytest
from selenium.webdriver import Keys

from e2e.support import scheduled_condition, wait_for
from e2e.support.browser import Page, start_chromium
from e2e.support.kubelet import Kubelet
from e2e.support.scheduler import Scheduler
from e2e.support.workloads import pod_group_definition
from shim.model.node import TOPOLOGY_ANNOTATION
from shim.model.resources import POD_GROUPS
from shim.sandbox.devices import API, DRIVER, device_class, device_slice
from shim.sandbox.objects import HOST, node, priority_class
from tests.numa.machines import GPU, machine
from tests.planner import builders
from tests.plugins.predicates.dra.cluster import claimant
from tests.service.web import sample_cluster

MARKUP = "=1+1<img src=x onerror=alert(1)><b>bold</b>\x1b[2J\u202e"
SPELLED_OUT = "=1+1<img src=x onerror=alert(1)><b>bold</b>\\x1b[2J\\u202e"
NIC = "example.com/nic"
QUEUES = f"""{sample_cluster.QUEUES}\
          - name: lab
            properties: {{preemption.inside: priority}}
            resources: {{max: {{vcore: 5000}}}}
"""
TABLES = ["queues", "jobs", "gangs", "waiting", "pods", "nodes", "evictions", "usage"]
PAGES = ["queue?id=root.research", "job?id=default/app/tune", "gang?id=default/application/train", "node?id=numa"]


def in_lab(name, cpu="10m", at="node-1", **fields):
    return builders.queued(name, "lab", cpu, nodeSelector={HOST: at}, **fields)


def lab():
    """Sixty small nodes in twelve racks, a NUMA node with many pinned pods, and a pod that evicts another."""
    racks = [
        node(f"node-{n}", 1, "1Gi", labels={"example.com/rack": f"r{(n + 4) // 5}", "odd": str(n % 2)})
        for n in range(1, 61)
    ]
    report = machine(6, 6, gpus=([0], [0], [1]))
    report["devices"][NIC] = [{"id": "eth-a", "numa": [0]}]
    annotations = {TOPOLOGY_ANNOTATION: json.dumps(report)}
    pinned = [in_lab(f"pinned-{n}", 1, "numa", memory="1Gi", guaranteed=True) for n in range(8)]
    return [
        *racks,
        node("numa", 12, annotations=annotations, resources={GPU: 3, NIC: 1}),
        *pinned,
        in_lab("odd", 1, "numa", memory="1Gi", guaranteed=True, requests={GPU: 1}, app=MARKUP, user=MARKUP),
        in_lab("victim", 1, "node-60", app="victim"),
    ]


@pytest.fixture(scope="module")
def cluster(_control_plane):
    sandbox, baseline = _control_plane
    definition = sandbox.api.create(pod_group_definition())["metadata"]["name"]
    wait_for(lambda: sandbox.api.lists(POD_GROUPS))
    with Kubelet(sandbox.api):
        yield sandbox
    sandbox.start_apiserver()
    sandbox.api.delete("CustomResourceDefinition", definition)
    wait_for(lambda: not sandbox.api.find("CustomResourceDefinition", definition))
    baseline.restore()


@pytest.fixture(scope="module")
def queues(tmp_path_factory):
    path = tmp_path_factory.mktemp("dashboard") / "queues.yaml"
    path.write_text(QUEUES)
    return path


@pytest.fixture(scope="module")
def running(cluster, queues):
    api = cluster.api
    api.create_many([*sample_cluster.nodes(), *lab(), *sample_cluster.fitting(), priority_class("high", 100)])
    flags = "--no-leader-elect", "--trust-user-info", "--queues", queues, "--topology-levels", "example.com/rack"
    process = Scheduler(cluster.kubeconfig, queues.with_name("scheduler.log"), flags)
    try:
        process.wait_until(process.ready)
        wait_for(lambda: not api.list("Pod", fieldSelector="status.phase!=Running"))
        api.create_many([*sample_cluster.waiting(), in_lab("urgent", 1, "node-60", priorityClassName="high")])
        wait_for(lambda: "urgent" in api.placements())
        yield process
        assert not process.discrepancies() and "Traceback" not in process.logs()
    finally:
        process.kill()
        print(process.logs()[-20_000:])


def served(running, path):
    """On a slow machine, readers may have to wait for their share of the time."""
    return wait_for(lambda: (reply := running.get(path))[0] == 200 and reply[1], what=path)


class Dashboard(Page):
    def visit(self, view):
        """As by a link: the page is loaded once."""
        self.evaluate("location.hash = arguments[0]", "#nowhere")
        self.shows("There is no such view.")
        self.evaluate("location.hash = arguments[0]", view)
        self.has_drawn()

    def has_drawn(self):
        wait_for(lambda: self.evaluate("!document.querySelector('#content[aria-busy]')"), what="the view")

    def follow(self, text, within="main"):
        find = "[...document.querySelectorAll(arguments[0] + ' a')].find(each => each.innerText.trim() == arguments[1])"
        wait_for(lambda: self.evaluate(f"(link => Boolean(link && [link.click()]))({find})", within, text), what=text)

    def is_in_sight(self, selector):
        box = self.evaluate("document.querySelector(arguments[0]).getBoundingClientRect()", selector)
        return box["height"] > 0 and box["top"] >= 0 and box["bottom"] <= self.evaluate("innerHeight")


@pytest.fixture(scope="module")
def browser(running):
    with start_chromium() as driver:
        page = Dashboard(driver)
        page.open(running.url)
        yield page


@pytest.fixture
def page(browser):
    browser.emulate(1400)
    browser.complaints()
    yield browser
    assert [each for each in browser.complaints() if "net::ERR" not in each] == []


def test_a_queue_a_job_and_a_node_lead_to_each_other(page, api, running):
    page.visit("queues")
    page.shows("cpu 30 / 56 32 guaranteed · 12 waiting", "[data-key='root.research']")
    page.follow("notebooks")
    page.shows("root.research.notebooks", "h2")
    page.follow("app/notebook")
    page.shows("QuotaExceeded queue root.research.notebooks uses 6 of at most 8 cpu", "[data-key='Why it waits']")
    page.shows(scheduled_condition(api.get("Pod", "notebook-1"))["message"])
    page.follow("plain-1")
    page.shows("plain-1", "h2")
    page.follow("app/etl")
    page.shows("20 cpu 60Gi memory", ".facts")
    page.follow("root.analytics", ".facts")
    page.shows("root.analytics", "h2")
    page.driver.back()
    page.shows("app/etl", "h2")
    page.visit("job?id=default/job/none")
    page.shows("There is no such job.")

    loaded = page.evaluate("performance.getEntriesByType('resource').map(each => each.name)")
    assert loaded and all(address.startswith(running.url) for address in loaded)
    labels = {"queue": "root.analytics", "state": "allocated", "resource": "vcore"}
    assert running.metric("yunikorn_queue_resource", **labels) == 20_000


def test_a_gang_lists_its_members_and_those_that_are_missing(page, api):
    three = [each for each in builders.members("partial", 5, "lab", "10m") if each["metadata"]["name"][-1] not in "23"]
    api.create_many([builders.pod_group("partial", 5), *three, builders.pod_group("empty", 4)])
    page.visit("gangs")
    page.lists(
        "[data-key='default/PodGroup/partial'] .member", [*(f"partial-{n}" for n in "014"), "2 missing: partial-[2-3]"]
    )
    page.lists("[data-key='default/PodGroup/empty'] .member", ["4 missing"])
    page.follow("partial")
    page.lists("tbody .name", ["partial-0", "partial-1", "partial-4"])
    page.follow("partial-4", ".members")
    page.lists("table.pods .name", ["partial-4"])


def test_a_gangs_placeholders_are_not_counted_as_placed(page, api):
    api.create(builders.workers("kept", 1, "lab", "10m", minimum=3, timeout=3600)[0])
    page.visit("gang?id=default/application/kept")
    page.shows("worker 1 placed / 3 2 placeholders kept-0 2 missing", ".group")
    page.lists("tbody .badge", ["Running", "Placeholder", "Placeholder"])


@pytest.mark.parametrize("kind", ["PodGroup", "application"])
def test_a_running_gang_that_loses_members_is_degraded(page, api, kind):
    name = f"hurt-{kind.lower()}"
    api.create_many((builders.gang if kind == "PodGroup" else builders.workers)(name, 3, "lab", "10m"))
    wait_for(lambda: api.placements().keys() >= {f"{name}-{number}" for number in range(3)})
    for number in (1, 2):
        api.delete("Pod", f"{name}-{number}")
    page.visit(f"gangs?name={name}")
    page.shows("Degraded It runs without 2 of the 3 members", "tbody")
    page.visit(f"jobs?name={name}")
    page.lists("tbody .badge", ["Degraded"])


def test_names_sort_in_natural_order_and_the_address_holds_the_view(page):
    page.visit("nodes?q=node-")
    page.lists("tbody .name", [f"node-{number}" for number in range(1, 51)])
    page.follow("Node", "thead")
    page.shows("Node", "th[aria-sort=ascending]")
    page.follow("Node", "thead")
    page.shows("Node", "th[aria-sort=descending]")
    page.follow("Next")
    page.lists("tbody .name", last := [f"node-{number}" for number in range(10, 0, -1)])
    page.open(page.driver.current_url)
    page.lists("tbody .name", last)
    assert page.evaluate("document.getElementById('search').value") == "node-"


@pytest.mark.parametrize("view", TABLES)
def test_every_heading_sorts(page, running, view):
    page.visit(view)
    wait_for(lambda: page.texts("th"))
    assert page.texts("th:not(:has(a.sort))") == []
    for address in page.evaluate("[...document.querySelectorAll('a.sort')].map(each => each.hash.slice(1))"):
        assert json.loads(served(running, f"/dashboard/data/{address}"))["data"].get("items"), address
    page.click("th:last-child a")
    wait_for(lambda: page.texts("th:last-child[aria-sort]"))


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        ("rack=r1", "node-1 node-2 node-3 node-4 node-5"),
        ("rack=r1 odd=0", "node-2 node-4"),
        ("name=node-1", "node-1"),
        ("queue=root.research.training", "gpu-1 gpu-2"),
        ("application=etl", "plain-1"),
    ],
)
def test_nodes_are_filtered_by_whole_values(page, typed, names):
    page.visit("nodes")
    page.press("/", typed)
    page.lists("tbody .name", names.split())


def test_a_filter_in_the_address_applies_or_is_refused(page):
    page.visit("gangs?queue=root.research")
    page.lists("tbody .name", ["tune", "train"])
    page.visit("gangs?queue=root.analytics")
    page.shows("Nothing matches.")
    page.visit("gangs?colour=red")
    page.shows("this table has no field colour")


def test_a_placed_pod_is_found_with_its_node_and_queue(page):
    page.visit("pods")
    page.press("/", "etl-3")
    page.lists("tbody td.text", ["Running", "plain-1", "root.analytics"])


def test_a_queues_bar_ends_at_the_max_that_applies(page):
    def filled(path):
        row = f"document.querySelector(`[data-key='{path}'] .solid`)"
        return page.evaluate(f"{row}.offsetWidth / {row}.parentElement.offsetWidth")

    page.visit("queues")
    page.shows("cpu 24 / 56 24 guaranteed · 8 waiting · max of root.research", "[data-key='root.research.training']")
    assert filled("root.research.training") == pytest.approx(24 / 56, abs=0.01)
    page.shows("/ 164", "[data-key='root.lab'] .gauge:first-child")
    page.shows("max of the cluster, below its own 5,000", "[data-key='root.lab'] .gauge:first-child")
    assert filled("root.lab") == pytest.approx(11 / 164, abs=0.02)


def test_a_node_shows_its_devices_by_kind_and_tells_its_pods_apart(page):
    page.visit("node?id=numa")
    page.shows(f"{NIC} 1 of 1 free eth-a free", ".zone")
    assert sorted(page.texts(".devices code")) == ["eth-a", "gpu-0", "gpu-1", "gpu-2"]
    assert sum("default/odd" in each for each in page.texts(".devices li")) == 1
    look = "each => [each.innerText, getComputedStyle(each).getPropertyValue('--pod'), each.title.split(', ')[1]]"
    held = page.evaluate(f"[...document.querySelectorAll('.slot.cpu:not(.free)')].map({look})")
    assert [len(set(each)) for each in zip(*held, strict=True)] == [9, 9, 9]
    assert {f"{number} {pod}" for number, _, pod in held} == {it.split(" CPU")[0] for it in page.texts(".holders li")}


def test_a_node_shows_which_claim_holds_which_device(page, api):
    if not api.serves(API):
        pytest.skip(f"the server lacks {API}")
    *claim, user = claimant("claimant")
    user["metadata"]["annotations"] = in_lab("claimant")["metadata"]["annotations"]
    api.create_many([device_class(), device_slice("node-30", 2), *claim, user])
    page.visit("node?id=node-30")
    page.shows(f"{DRIVER} 1 of 2 free gpu-0 claim default/claimant, for claimant gpu-1 free", ".zone")


def test_the_racks_are_drawn_and_show_where_a_job_runs(page):
    page.visit("racks?show=cpu")
    page.lists(".rack .name", [*(f"r{number}" for number in range(1, 13)), "no label"])
    page.visit("racks?show=cpu&job=urgent")
    assert len(page.texts(".rack .host")) == 5
    page.click(".rack .host:not([data-dim])[title*='100% requested']")
    page.shows("node-60", "h2")


def test_an_eviction_shows_who_made_room_for_whom(page, api, running):
    page.visit("evictions")
    page.shows("victim default · root.lab", "td.first")
    page.shows("priority", "tbody .badge")
    page.follow("urgent")
    page.shows("pod/urgent", "h2")

    def messages():
        events = json.loads(served(running, "/ws/v1/events/batch"))["EventRecords"]
        return [each.get("message", "") for each in events if each["type"] == 1], events

    uid = api.get("Pod", "urgent")["metadata"]["uid"]
    wait_for(lambda: any(each.startswith(f"Preempted by pod {uid}") for each in messages()[0]))
    assert 501 in {each.get("eventChangeDetail") for each in messages()[1]}


def test_the_overview_plots_use_and_waits(page, running):
    page.visit("queue?id=root.analytics")
    assert set(page.texts("figcaption")) >= {f"{GPU} 0", "cpu 20", "memory 60Gi", "Waiting pods 0", "Wait 0 s"}
    page.visit("overview")
    page.shows("root.analytics root.lab root.research", ".history .keys")
    assert page.evaluate("document.querySelector('[data-key=cpu] path.series-0').getBBox().height") > 0
    assert json.loads(served(running, "/ws/v1/history/containers"))[0].keys() == {"timestamp", "totalContainers"}


def test_names_with_markup_control_characters_and_formulas_stay_text(page, running):
    for view in ("jobs", "pods?name=odd", "node?id=numa", "usage", f"jobs?user={quote(SPELLED_OUT)}"):
        page.visit(view)
        page.shows(SPELLED_OUT, "tbody")
        assert page.texts("main img, td b:not(.figure b)") == []
    page.follow(f"app/{SPELLED_OUT}")
    page.shows(SPELLED_OUT, "h2")
    page.lists("tbody .name", ["odd"])
    for view in (f"job?id={quote(MARKUP)}", f"gangs?{quote(MARKUP)}={quote(MARKUP)}"):
        page.visit(view)
        assert page.texts("main img, main b") == []
    users = [user for _, user, *_ in csv.reader(io.StringIO(served(running, "/gpu-hours.csv")))]
    assert f"'{SPELLED_OUT}" in users


def test_no_view_scrolls_sideways_or_cuts_a_figure(page):
    too_wide = """[...document.querySelectorAll('html, main *:not(svg *, input)')].filter(each =>
        each.getBoundingClientRect().right > innerWidth || each.scrollWidth > each.clientWidth + 2 && each.clientWidth
        || each.matches('.figure') && each.offsetHeight > 30).map(each => each.outerHTML.slice(0, 200))"""
    backgrounds = set()
    for view in ("overview", "racks", *TABLES, *PAGES):
        page.visit(view)
        for width, scheme in ((390, "light"), (700, "dark"), (1120, "dark")):
            page.emulate(width, scheme)
            assert page.evaluate(too_wide) == [], (view, width)
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_the_focus_and_a_selection_stay_while_the_page_updates(page, api):
    api.create_many([in_lab(f"moving-{number}", at=f"node-{number}") for number in (5, 7)])
    page.visit("pods?q=moving&sort=name")
    page.shows("node-7", "tbody")
    page.press("/")
    page.tab_to("node-7")
    page.evaluate("getSelection().selectAllChildren(document.querySelector(`[data-key$='-7'] .name`))")
    api.delete("Pod", "moving-5")
    api.create_many([in_lab(f"moving-{number}") for number in (1, 9)])
    page.lists("tbody .name", ["moving-1", "moving-7", "moving-9"])
    assert (page.focused(), page.evaluate("String(getSelection())")) == ("node-7", "moving-7")

    api.delete("Pod", "moving-7")
    page.lists("tbody .name", ["moving-1", "moving-9"])
    assert page.evaluate("document.activeElement.id") == "content"
    page.press("/")
    page.tab_to("Pod")
    page.press(Keys.ENTER)
    page.lists("tbody .name", ["moving-9", "moving-1"])
    assert page.focused() == "Pod"


def test_a_paused_page_says_so(page):
    page.visit("nodes")
    page.click("#pause")
    page.shows("Paused as of", "#freshness")
    page.click("#pause")
    page.shows("Live as of", "#freshness")


def test_a_refused_queue_file_is_announced(page, queues):
    queues.write_text("partitions: [")
    page.shows("configuration was refused", "#notice")
    queues.write_text(QUEUES)


def test_a_hung_scheduler_is_announced_in_sight_with_the_time_of_the_last_update(page, running):
    page.visit("nodes")
    page.evaluate("scrollTo(0, 1500)")
    running.signal(signal.SIGSTOP)
    try:
        wait_for(lambda: "No answer from the scheduler" in page.texts("[role=alert]")[0], timeout=25)
        page.shows("Old data as of", "#freshness")
        assert page.evaluate("scrollY") > 500 and page.is_in_sight("[role=alert]") and page.is_in_sight("#freshness")
        page.lists("#role", ["No answer"])
        assert len(page.texts("tbody tr")) == 50
    finally:
        running.signal(signal.SIGCONT)
    page.lists("#role", ["Leader"])


def test_a_lost_api_server_is_announced(page, cluster):
    page.visit("queues")
    cluster.stop_apiserver()
    try:
        page.shows("The scheduler has lost the API server", "[role=alert]")
        page.shows("Old data as of", "#freshness")
        page.lists("#role", ["Cut off"])
    finally:
        cluster.start_apiserver()
    page.lists("#role", ["Leader"])
    page.lists("[role=alert]", [""])
