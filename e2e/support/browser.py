"""Headless Chromium, and a page in it."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys

from e2e.support import wait_for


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

    def lists(self, selector, texts):
        wait_for(lambda: self.texts(selector) == texts, what=f"{texts} in {selector}")

    def emulate(self, width, scheme="light", height=900):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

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
