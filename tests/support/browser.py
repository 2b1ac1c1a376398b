"""The system's chromium, kept to loopback, and the daemon's page as a user works it."""

import os
import shutil

import pytest
from harness import TIMEOUT
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

# A name for loopback that the browser does not trust as it does localhost.
PLAIN_HOST = "daemon.test"
FLAGS = [
    "--headless",
    "--no-sandbox",  # which needs privileges that containers lack
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-extensions",
    # Each of these would start another renderer process at every load of the page.
    "--disable-site-isolation-trials",
    "--disable-features=BackForwardCache,RenderDocument,SpareRendererForSitePerProcess",
    "--no-first-run",
    "--no-proxy-server",
    f"--host-resolver-rules=MAP {PLAIN_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1280,1000",
]
# The page waits for itself, which is far cheaper than polling it through the driver.
SETTLED = """new Promise((resolve) => {
    const main = document.querySelector("main");
    const check = () => main.ariaBusy === "false" && resolve();
    new MutationObserver(check).observe(main, {attributeFilter: ["aria-busy"]});
    check();
})"""
MOVED = "new Promise((resolve) => addEventListener('hashchange', () => setTimeout(resolve)))"


def start_chromium():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not program or not driver or program.startswith("/snap/"):
        pytest.skip("needs Debian's chromium and chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in FLAGS:
        options.add_argument(flag)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SE_OFFLINE", "true")
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            patch.delenv(name)
        chromium = webdriver.Chrome(options, webdriver.ChromeService(driver))
    chromium.set_script_timeout(TIMEOUT)
    return chromium


class Page:
    """Each action returns once the page has done all that it causes."""

    def __init__(self, chromium):
        self.chromium = chromium
        self.run = chromium.execute_script

    def settle(self):
        self.run(f"return {SETTLED}")

    def open(self, url):
        self.chromium.get("about:blank")
        self.chromium.get(url)
        self.settle()

    def navigate(self, action):
        """For an action that changes the address, which the page hears of a little later."""
        self.run(f"window.moved = {MOVED}")
        action()
        self.run(f"return moved.then(() => {SETTLED})")

    def go(self, fragment):
        self.navigate(lambda: self.run("location.hash = arguments[0]", fragment))

    def follow(self, text):
        self.navigate(self.link(text).click)

    def find(self, selector):
        return self.chromium.find_element(By.CSS_SELECTOR, selector)

    def link(self, text):
        search = "return [...document.links].find((link) => link.textContent === arguments[0])"
        return self.run(search, text)

    def texts(self, selector):
        search = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.run(search, selector)

    def text(self, selector):
        """The element's visible text."""
        return self.find(selector).text

    def click(self, selector):
        self.find(selector).click()
        self.settle()

    def type(self, selector, text):
        self.find(selector).send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.BACKSPACE, text)
        self.settle()

    def choose(self, key, value):
        self.click(f"#key-{key} option[value='{value}']:enabled")

    def fragment(self):
        return self.run("return location.hash")

    def statistics(self):
        return dict(zip(self.texts("#statistics dt"), self.texts("#statistics dd"), strict=True))

    def bars(self):
        """The label and the count of each."""
        pairs = [title.rsplit(": ", 1) for title in self.texts("#histogram title")]
        return [(label, int(count.split()[0].replace(",", ""))) for label, count in pairs]

    def readings(self):
        """What the heat map says of each cell under the pointer."""
        return self.run("""
            return [...document.querySelectorAll("#heat-map [data-at]")].map((cell) => {
                cell.dispatchEvent(new PointerEvent("pointermove", {bubbles: true}));
                return document.getElementById("readout").textContent;
            })""")

    def snippet(self, language):
        choice = f"#languages [value='{language}']"
        if not self.texts(f"{choice}:checked"):
            self.click(choice)
        return self.texts("#snippet")[0]

    def requests(self):
        return self.run("return performance.getEntriesByType('resource').map((e) => e.name)")

    def complaints(self):
        """The console's errors and warnings since the last call, but for failed requests."""
        entries = self.chromium.get_log("browser")
        return [
            entry["message"]
            for entry in entries
            if entry["level"] in ("SEVERE", "WARNING") and entry["source"] != "network"
        ]
