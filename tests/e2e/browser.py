import os
import re
import shutil
from contextlib import suppress

from harness.servers import wait_for
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import Keys
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

FLAGS = ["--headless=new", "--window-size=1280,900", "--disable-gpu", "--disable-dev-shm-usage",
         "--no-first-run", "--no-proxy-server", "--disable-background-networking", "--disable-quic",
         "--disable-component-update", "--disable-sync"]


def open_browser():
    options = webdriver.ChromeOptions()
    for flag in FLAGS:
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # As root it won't start with one.
    options.ignore_local_proxy_environment_variables()
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)


# The texts whose contrast with what is behind them is under 4.5, which WCAG asks for.
HARD_TO_READ = """
const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
const brightness = (colours) => {
  for (const colour of ["white", ...colours]) {
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
  }
  const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map(
    (v) => (v <= 10 ? v / 255 / 12.92 : ((v / 255 + 0.055) / 1.055) ** 2.4));
  return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
};
const behind = (e) => (e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : []);
return [...document.querySelectorAll("body *")].filter((e) => {
  if (!e.checkVisibility() || ![...e.childNodes].some((node) => node.data?.trim())) return false;
  const ratio = brightness([...behind(e), getComputedStyle(e).color]) / brightness(behind(e));
  return Math.max(ratio, 1 / ratio) < 4.5;
}).map((e) => e.innerText);
"""


class Page:
    """What a reader can see and do. Elements are named by CSS selectors."""

    def __init__(self, browser):
        self.browser = browser
        self.open = browser.get
        self.run = browser.execute_script

    def lay_out(self, width, theme):
        command = self.browser.execute_cdp_cmd
        command("Emulation.setDeviceMetricsOverride",
                {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False})
        command("Emulation.setEmulatedMedia",
                {"features": [{"name": "prefers-color-scheme", "value": theme}]})

    def find(self, selector, then=lambda element: None):
        """The first such element on show. It looks again if an update has just removed that one."""
        def attempt():
            with suppress(StaleElementReferenceException):
                for element in self.browser.find_elements(By.CSS_SELECTOR, selector):
                    if element.is_displayed():
                        then(element)
                        return element
        return wait_for(attempt, selector)

    def click(self, selector):
        self.find(selector, then=lambda element: element.click())

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])].map(e => e.innerText)",
                        selector)

    def text(self, selector):
        return "".join(self.texts(selector))

    def shows(self, selector, words):
        wait_for(lambda: words in self.text(selector), f"{selector} to show {words}")

    def wait_for_update(self):
        self.run("performance.clearResourceTimings()")
        wait_for(lambda: self.run("return performance.getEntriesByType('resource')"
                                  ".filter(entry => entry.name.endsWith('/stats')).length") > 1)

    def copy(self, button):
        """Presses a copy button, and returns what a paste then gives."""
        self.click(button)
        self.run("document.body.append(document.createElement('textarea'))")
        field = self.find("textarea")
        field.send_keys(Keys.CONTROL, "v")
        return self.run("arguments[0].remove(); return arguments[0].value", field)

    def is_in_view(self, selector):
        return self.run("const box = document.querySelector(arguments[0]).getBoundingClientRect();"
                        "return box.width > 0 && box.left >= 0 && box.right <= innerWidth &&"
                        "  box.top > -1 && box.bottom <= innerHeight", selector)

    def is_dark(self):
        colour = self.run("return getComputedStyle(document.body).backgroundColor")
        return max(map(int, re.findall(r"\d+", colour)[:3])) < 128

    def hard_to_read(self):
        return self.run(HARD_TO_READ)


def states(page):
    """Each row's main state, by its key or kind."""
    return dict(zip(page.texts("#hot .subject .key"), page.texts("#hot .state .tag:first-child")))
