"""How long a long session takes to open in Chromium."""

import shutil
import subprocess
import threading
import time
from statistics import median

from playwright.async_api import async_playwright

from benchmarks.contenders import BIN, DIRECT, THREADTAP, started
from benchmarks.growth import fill
from benchmarks.report import figures
from threadtap.store.database import Store
from threadtap.viewer.server import Viewer


async def opening_ms(browser, url):
    times = []
    for _ in range(3):
        page = await browser.new_page()
        start = time.perf_counter()
        await page.goto(url)
        await page.wait_for_selector("#reply")
        times.append(1000 * (time.perf_counter() - start))
        await page.close()
    return median(times)


async def viewer():
    with started(DIRECT) as upstream, started(THREADTAP, upstream.port) as proxy:
        await fill(proxy, 1000, turns=1000)
        export = [BIN / "threadtap", "export", "--include", "text", "-o", page := proxy.home / "page.html"]
        start = time.perf_counter()
        subprocess.run(export, env={"THREADTAP_HOME": str(proxy.home)}, check=True, capture_output=True)
        taken = {"writing the export": 1000 * (time.perf_counter() - start)}
        async with async_playwright() as playwright:
            browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
            taken["opening the export"] = await opening_ms(browser, page.as_uri())
            with Store.open(proxy.home) as store, Viewer(store) as live:
                threading.Thread(target=live.serve_forever, daemon=True).start()
                taken["opening `view`"] = await opening_ms(browser, live.url())
                live.shutdown()
        figures(f"A session of 1,000 exchanges, whose export has {page.stat().st_size / 1e6:.0f} MB", "ms", taken)
