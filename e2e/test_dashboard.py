"""The dashboard in headless Chromium, in front of the real `shim run`."""

import json
import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys

from e2e.support import scheduled_condition, wait_for
from shim.model.membership import APP_ID
from shim.sandbox.devices import API, DRIVER, device_class, device_slice
from shim.sandbox.objects import GPU, node, pod
from tests.plugins.predicates.dra.cluster import claimant
from tests.service.web import sample_cluster

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


class Page:
    """Reads by script: the page redraws itself, so an element that was found may be gone a moment later."""

    def __init__(self, driver):
        self.driver = driver

    def open(self, url):
        self.driver.get("about:blank")
        self.complaints()
        self.driver.get(url)

    def evaluate(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def texts(self, selector):
        texts = self.evaluate("[...document.querySelectorAll(arguments[0])].map(each => each.innerText)", selector)
        return [" ".join(text.split()) for text in texts]

    def shows(self, text, selector="main"):
        wait_for(lambda: any(text in each for each in self.texts(selector)), what=f"{text!r} in {selector}")

    def click(self, selector):
        wait_for(lambda: self.texts(selector), what=selector)
        self.evaluate("document.querySelector(arguments[0]).click()", selector)

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def focused(self):
        return " ".join(self.evaluate("document.activeElement.innerText").split())

    def tab_to(self, text):
        wait_for(lambda: self.press(Keys.TAB) or self.focused().startswith(text), what=f"the focus on {text!r}")

    def complaints(self):
        """Script errors, failed loads and breaches of the content security policy, since the last call."""
        messages = [line["message"] for line in self.driver.get_log("browser")]
        return [message for message in messages if "Too Many Requests" not in message]  # a slow machine is no fault


def start_chromium():
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    driver = shutil.which("chromedriver")
    if not (browser and driver):
        lack = "the dashboard's browser tests need chromium and chromedriver (apt install chromium chromium-driver)"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(lack)
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    flags = ["headless", "disable-gpu", "disable-dev-shm-usage", "window-size=1280,900", "no-proxy-server"]
    flags += ["disable-background-networking", "disable-component-update", "disable-sync"]
    flags += ["host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    for flag in flags + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


@pytest.fixture(scope="module")
def page():
    with start_chromium() as driver:
        yield Page(driver)


def test_a_busy_cluster_shows_who_has_what_and_why_pods_wait(page, api, kubelet, scheduler, tmp_path):
    queues = tmp_path / "queues.yaml"
    queues.write_text(sample_cluster.QUEUES)
    api.create_many([*sample_cluster.nodes(), *sample_cluster.fitting()])
    api.create_many(sample_cluster.waiting())
    running = scheduler("--no-leader-elect", "--trust-user-info", "--queues", queues)
    wait_for(lambda: len(api.placements()) == len(sample_cluster.fitting()))

    page.open(running.url)
    page.shows("cpu 30 / 56 32 guaranteed · 12 waiting", "[data-key='root.research']")
    assert page.texts(".branch .name") == ["root", "analytics", "research", "notebooks", "training"]
    used = page.evaluate("document.querySelector(`[data-key='root.analytics'] .solid`).offsetWidth")
    whole = page.evaluate("document.querySelector(`[data-key='root.analytics'] .bar`).offsetWidth")
    assert used == pytest.approx(whole * 20 / 40, abs=1)

    page.click("[data-key='root.research.notebooks'] a[href^='#waiting']")
    page.shows("QuotaExceeded queue root.research.notebooks uses 6 of at most 8 cpu", "table.waiting")
    assert page.texts("tbody .name") == ["default/notebook-1"]
    page.shows(scheduled_condition(api.get("Pod", "notebook-1"))["message"])

    page.click("#tabs a[href='#applications']")
    page.shows("Running root.analytics bob 20 cpu 60Gi memory", "[data-key=etl]")
    page.click("#tabs a[href='#gangs']")
    page.shows("worker 3 / 3", "[data-key='default/train']")
    page.shows("Waiting", "[data-key='default/tune'] .badge")

    page.click("#tabs a[href='#nodes']")
    page.shows("NUMA 1", "[data-key=gpu-1]")
    assert [len(page.texts(f"tbody .slot.{kind}")) for kind in ("cpu", "cpu.reserved", "device")] == [64, 4, 8]
    assert len(page.texts("tbody .slot.cpu[title*='default/train-']")) == 24
    page.tab_to("Who holds what")
    page.press(Keys.ENTER)
    api.create(node("plain-2"))
    page.shows("plain-2")
    assert page.focused().startswith("Who holds what")
    page.shows("default/train-", "details[open]")

    queues.write_text("partitions: [")
    page.shows("configuration was refused", "#notice")
    assert page.complaints() == []
    loaded = page.evaluate("performance.getEntriesByType('resource').map(each => each.name)")
    assert loaded and all(address.startswith(running.url) for address in loaded)
    assert json.loads(running.get("/ws/v1/scheduler/healthcheck")[1])["Healthy"]
    labels = {"queue": "root.analytics", "state": "allocated", "resource": "vcore"}
    assert running.metric("yunikorn_queue_resource", **labels) == 20_000


def test_a_node_shows_which_claim_holds_which_device(page, api, scheduler):
    if not api.serves(API):
        pytest.skip(f"the server lacks {API}")
    api.create_many([node("n1"), device_class(), device_slice("n1", 2), *claimant("a")])
    page.open(f"{scheduler('--no-leader-elect').url}/#nodes")
    page.shows(f"{DRIVER} devices 1 / 2", "[data-key=n1]")
    wait_for(api.placements)
    page.click("[data-key=n1] summary")
    page.shows(f"{DRIVER}/gpu-0: claim default/a, for a", "details[open]")
    assert page.complaints() == []


def test_gpu_hours_show_by_queue_and_user(page, api, scheduler):
    api.create_many([node("n1", resources={GPU: 8}), pod("train", requests={GPU: 8})])
    page.open(f"{scheduler('--no-leader-elect').url}/#usage")
    page.shows(f"root.default all {GPU}", "tr")
    page.shows(f"root.default system:serviceaccount:default:default {GPU}", "tr")
    page.shows("Download CSV", "a[href='gpu-hours.csv']")
    assert page.complaints() == []


def test_the_page_goes_from_empty_to_many_pages_to_a_lost_scheduler(page, api, scheduler):
    running = scheduler("--no-leader-elect")
    page.open(f"{running.url}/#waiting")
    page.shows("No pod is waiting.")

    api.create_many([pod("markup", annotations={APP_ID: MARKUP}), *(pod(f"p{i:02}") for i in range(59))])
    page.shows("50 of 60", "#pager")
    page.press("/", "markup")
    page.shows("1 of 1", "#pager")
    page.shows(MARKUP, "tbody")
    page.click("tbody a[href^='#applications?app']")
    page.shows(MARKUP, "table.applications .name")
    assert page.texts("main img, .name b") == []

    page.press("/", "no such thing")
    page.shows("Nothing matches.")
    page.tab_to("Waiting pods")
    page.press(Keys.ENTER)
    page.shows("50 of 60", "#pager")
    page.tab_to("Next")
    page.press(Keys.ENTER)
    page.shows("60 of 60", "#pager")
    assert len(page.texts("tbody tr")) == 10

    backgrounds = set()
    for scheme in ("light", "dark"):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        page.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
    assert page.complaints() == []

    running.kill()
    page.shows("No answer from the scheduler", "[role=alert]")
    assert len(page.texts("tbody tr")) == 10
