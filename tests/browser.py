"""Headless Chromium, and a page as its reader uses it."""

import json
import os
import re
import shutil
from contextlib import contextmanager

import pytest

_QUIET = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium():
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in _QUIET + ["--no-sandbox"] * is_root:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, service) as driver:
        yield Reader(driver)


@pytest.fixture(scope="module")
def reader():
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("Chromium is absent; install Debian's chromium and chromium-driver")
    with chromium() as found:
        yield found


class Reader:
    def __init__(self, driver):
        self.driver, self.run = driver, driver.execute_script
        self.command = driver.execute_cdp_cmd

    def open(self, path, width=1280, height=800, density=1, phone=False):
        """Give the milliseconds until the map is drawn."""
        screen = {"width": width, "height": height, "deviceScaleFactor": density, "mobile": phone}
        self.command("Emulation.setDeviceMetricsOverride", screen)
        self.requests()
        self.driver.get(path.resolve().as_uri())
        ready = self.driver.execute_async_script(
            """const [done] = arguments, timer = setTimeout(done, 20000);
            const painted = () => { clearTimeout(timer); done(performance.now()); };
            new PerformanceObserver(() => requestAnimationFrame(() => setTimeout(painted)))
              .observe({type: "mark", buffered: true});"""
        )
        assert self.errors() == []
        assert ready
        return ready

    def errors(self):
        return [it["message"] for it in self.driver.get_log("browser") if it["level"] == "SEVERE"]

    def requests(self):
        """The addresses that were asked for since the last call."""
        events = (json.loads(it["message"])["message"] for it in self.driver.get_log("performance"))
        sent = (it for it in events if it["method"] == "Network.requestWillBeSent")
        return [it["params"]["request"]["url"] for it in sent]

    def press(self, selector):
        self.run("document.querySelector(arguments[0]).click()", selector)

    def click(self, x, y):
        """With the mouse, on a pixel of the window."""
        for kind in ("mousePressed", "mouseReleased"):
            event = {"type": kind, "x": float(x), "y": float(y), "button": "left", "clickCount": 1}
            self.command("Input.dispatchMouseEvent", event)

    def fill(self, **fields):
        """Fill in one form and submit it. Give the milliseconds until its answer is drawn."""
        return self.run(
            """const fields = Object.entries(arguments[0]).map(
              ([id, value]) => Object.assign(document.getElementById(id), {value}));
            const start = performance.now();
            fields[0].form.requestSubmit();
            document.getElementById("map").getContext("2d").getImageData(0, 0, 1, 1);
            return performance.now() - start;""",
            {name: str(value) for name, value in fields.items()},
        )

    def sees(self):
        """The text of each part that has an id, as far as it shows; and each field's value."""
        return self.run(
            """return Object.fromEntries([...document.querySelectorAll("#panel [id]")].map(
              (it) => [it.id, it.value ?? (it.checkVisibility() ? it.innerText : "")]));"""
        )

    def map_box(self):
        return self.run("return document.getElementById('map').getBoundingClientRect().toJSON()")


def numbers(text):
    return [float(it.replace(",", "")) for it in re.findall(r"-?\d[\d,]*\.?\d*", text)]
