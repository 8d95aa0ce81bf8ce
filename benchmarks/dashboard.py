"""The dashboard in Chromium, on Postgres, with 16,384 nodes and workloads of 100,000 units.

Loading runs from the link, with an empty cache, to the frame after the map is drawn. A drain runs from
before its request to the frame after the page has changed. An open dashboard is on the page of the workload
that runs, which costs the most. The browser shares the machine, so the service's CPU time is given too.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from playwright.async_api import Browser, Page, async_playwright

from benchmarks.report import Row
from benchmarks.simulated import simulated_agents
from benchmarks.timing import medians
from pilotage import AsyncClient
from tests.rig.api import inventory
from tests.rig.browser import CHROMIUM, LAUNCH, VIEWPORT, login_link
from tests.rig.postgres import PrivatePostgres
from tests.rig.service import Service

NODES, AGENTS, UNITS = 16_384, 16, 100_000
ARRAY = {"name": "u", "array": f"1-{UNITS}", "command": ["true"]}

# Gives the Unix time, in ms, just after the frame in which an element first holds the text.
_SHOWN = """([selector, text]) => new Promise(function look(resolve) {
  const isShown = document.querySelector(selector)?.textContent === text;
  requestAnimationFrame(() => (isShown ? setTimeout(() => resolve(Date.now())) : look(resolve)));
})"""
_DRAINED = ".tile:has(.drained) strong"


async def rows() -> AsyncIterator[Row]:
    if not CHROMIUM:
        raise SystemExit("this benchmark needs chromium on PATH")
    with (
        TemporaryDirectory() as folder,
        PrivatePostgres() as postgres,
        Service(Path(folder, "home"), postgres.new_database()) as service,
    ):
        service.load(inventory(f"sim[0-{NODES - 1}]", f"0-{NODES - 1}", cores="0-63"))
        service.do("online", f"{AGENTS}-{NODES - 1}")
        async with (
            async_playwright() as playwright,
            AsyncClient(service.url, service.token) as client,
            simulated_agents(service, AGENTS, 64),
        ):
            browser = await playwright.chromium.launch(**LAUNCH)
            for measure in (loading, draining, cost):
                async for row in measure(service, client, browser):
                    yield row


@asynccontextmanager
async def tab(browser: Browser) -> AsyncIterator[Page]:
    async with await browser.new_context(viewport=VIEWPORT) as context:
        yield await context.new_page()


async def loading(service: Service, client: AsyncClient, browser: Browser) -> AsyncIterator[Row]:
    timelines = []

    async def load() -> float:
        await (handle := await client.submit([ARRAY])).wait()
        async with tab(browser) as page:
            link, start = login_link(service), time.time()
            await page.goto(link, wait_until="commit")
            seconds = await page.evaluate(_SHOWN, [_DRAINED, "0"]) / 1000 - start
            start = time.time()
            await page.goto(f"{service.url}/#/workloads/{handle.id}")
            timelines.append(
                await page.evaluate(_SHOWN, ["[aria-label=Timeline] h2", "Timeline"]) / 1000 - start
            )
        return seconds

    yield Row(f"Load the map of {NODES:,} nodes", "s", *await medians(load, rounds=3), at_most=1)
    yield Row(f"First timeline of {UNITS:,} units", "s", sorted(timelines)[1], at_most=1)


async def draining(service: Service, client: AsyncClient, browser: Browser) -> AsyncIterator[Row]:
    waiting = await client.submit([ARRAY | {"cores": 65}])
    ranks = iter(range(AGENTS, NODES))
    async with tab(browser) as page:
        await page.goto(login_link(service))

        async def drain() -> float:
            rank = next(ranks)
            shown = asyncio.ensure_future(page.evaluate(_SHOWN, [_DRAINED, str(rank - AGENTS + 1)]))
            await asyncio.sleep(0.3)
            start = time.time()
            await client.drain(str(rank), "benchmark")
            return await shown - 1000 * start

        yield Row("Show a drain", "ms", *await medians(drain, rounds=20), at_most=100)
    await waiting.cancel()
    await waiting.wait()


async def cost(service: Service, client: AsyncClient, browser: Browser) -> AsyncIterator[Row]:
    process, cpu = psutil.Process(service.process.pid), {True: 0.0, False: 0.0}

    async def rate(*, is_watched: bool) -> float:
        handle = await client.submit({"units": [], "open": True})
        async with tab(browser) as page:
            if is_watched:
                await page.goto(login_link(service))
                await page.evaluate(_SHOWN, ["#link", "●Live"])
                await page.goto(f"{service.url}/#/workloads/{handle.id}")
                await page.evaluate(_SHOWN, ["[aria-label=Timeline] h2", "Timeline"])
            start, used = time.perf_counter(), sum(process.cpu_times()[:2])
            assert (await (await handle.add([ARRAY])).wait())["counts"] == {"done": UNITS}
            seconds = time.perf_counter() - start
            cpu[is_watched] += sum(process.cpu_times()[:2]) - used
        await handle.close()
        return UNITS / seconds

    watched, alone = await medians(lambda: rate(is_watched=True), lambda: rate(is_watched=False), rounds=4)
    yield Row("Units, with a dashboard open", "/s", watched, alone, "none", at_least=0.95)
    yield Row("The service's CPU time for them", "s", cpu[True], cpu[False], "none", at_most=1.05)
