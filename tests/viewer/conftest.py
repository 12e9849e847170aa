"""The viewer's tests run in real Chromium."""

import shutil
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from threadtap.store.database import Store
from threadtap.viewer.page import offline_page
from threadtap.viewer.server import Viewer

LAPTOP = {"width": 1366, "height": 768}


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        program = shutil.which("chromium") or playwright.chromium.executable_path
        if not Path(program).exists():
            pytest.skip("no Chromium: install it, or run `playwright install chromium`")
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        yield playwright.chromium.launch(executable_path=program, args=offline)


@pytest.fixture
def page(browser):
    """Fails the test on an error in the page, and on any request that leaves this machine."""
    page, faults = browser.new_page(viewport=LAPTOP), []
    page.on("pageerror", faults.append)
    page.on("console", lambda said: "net::ERR_" in said.text or faults.append(said.text))
    page.on(
        "request",
        lambda asked: asked.url.startswith(("file:", "data:", "http://127.0.0.1:")) or faults.append(asked.url),
    )
    page.set_default_timeout(60_000)
    expect.set_options(timeout=20_000)
    yield page
    page.close()
    assert faults == []


@pytest.fixture
def store():
    with Store.open(write=True) as store:
        yield store


@pytest.fixture
def live(store):
    """The address of a viewer on `store`."""
    with Store.open() as reader, Viewer(reader) as viewer:
        threading.Thread(target=viewer.serve_forever, args=(0.05,), daemon=True).start()
        yield viewer.url()
        viewer.shutdown()


@pytest.fixture(params=["live", "offline"])
def show(request, page, tmp_path):
    """`show(exchanges, "#…")` opens them, once from a store and once as an export."""

    def open_page(exchanges, place=""):
        if request.param == "live":
            request.getfixturevalue("store").add_all(exchanges)
            url = request.getfixturevalue("live")
        else:
            (path := tmp_path / "page.html").write_text(offline_page(list(exchanges), ""), encoding="utf-8")
            url = path.as_uri()
        page.goto(url + place)
        return url

    return open_page
