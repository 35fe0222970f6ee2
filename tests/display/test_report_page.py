"""The report in headless Chromium, driven through its DevTools pipe."""

import json
import os
import shutil
import subprocess
import threading
from contextlib import contextmanager

import pytest
from display.examples import NAMES, result_of

from histinfer.display.formatting import printable
from histinfer.display.plots import plots_of

CHROMIUM = shutil.which("chromium")
_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --remote-debugging-pipe"
)


class Tab:
    def __init__(self, browser):
        self.browser, self.events, self.session, self.unread = browser, [], {}, b""
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=target, flatten=True)

    def read(self):
        while b"\0" not in self.unread:
            more = self.browser.stdout.read1()
            assert more, "Chromium has stopped"
            self.unread += more
        text, _, self.unread = self.unread.partition(b"\0")
        self.events.append(json.loads(text))
        return self.events[-1]

    def call(self, method, **params):
        self.browser.stdin.write(
            json.dumps({"id": 1, "method": method, "params": params} | self.session).encode() + b"\0"
        )
        self.browser.stdin.flush()
        while "id" not in (message := self.read()):
            pass
        return message["result"]

    def value(self, expression):
        return self.call("Runtime.evaluate", expression=expression, returnByValue=True)["result"]["value"]

    def seen(self, *methods):
        return [event["params"] for event in self.events if event.get("method") in methods]


@contextmanager
def opened(page):
    flags = [
        *_FLAGS.split(),
        f"--user-data-dir={page.parent / 'profile'}",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", CHROMIUM, *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as browser:
        watchdog = threading.Timer(120, browser.kill)
        watchdog.start()
        try:
            tab = Tab(browser)
            for domain in ("Page", "Log", "Network", "Runtime"):
                tab.call(f"{domain}.enable")
            tab.call("Page.navigate", url=page.as_uri())
            while tab.value("location.protocol + document.readyState") != "file:complete":
                pass
            yield tab
        finally:
            watchdog.cancel()
            browser.terminate()


@pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
def test_the_page_stands_alone_and_shows_names_as_text(tmp_path):
    result, page = result_of("hostile"), tmp_path / "report.html"
    result.save(page)
    with opened(page) as tab:
        shown = tab.value("[...document.images].map(image => image.naturalWidth > 0 && image.height > 100)")
        cells = tab.value("[...document.querySelectorAll('td')].map(cell => cell.textContent)")
        assert tab.value("document.scripts.length") == 0
        assert tab.value("document.documentElement.scrollWidth <= innerWidth")
        assert result.model_digest in tab.value("document.body.innerText")
    assert shown == [True] * len(plots_of(result))
    assert {printable(name) for name in NAMES} <= set(cells)
    assert (
        tab.seen(
            "Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown", "Network.loadingFailed"
        )
        == []
    )
    requests = [event["request"]["url"] for event in tab.seen("Network.requestWillBeSent")]
    assert [url for url in requests if not url.startswith("data:")] == [page.as_uri()]
