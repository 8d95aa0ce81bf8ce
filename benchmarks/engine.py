"""The service alone, on Postgres with fsync on, with simulated agents that speak the real protocol.

Times run from the submit to the last result. The slow store is the same Postgres, with a trigger that
sleeps 5 ms in each commit that stores a unit.
"""

from collections.abc import AsyncIterator
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from benchmarks.report import Row
from benchmarks.runners import SLOTS, TRUE
from benchmarks.simulated import simulated_agents
from pilotage import AsyncClient
from tests.rig.postgres import PrivatePostgres, sql
from tests.rig.service import Service

_SLOWER = [
    "CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql AS "
    "'BEGIN PERFORM pg_sleep(0.005); RETURN NULL; END'",
    "CREATE TRIGGER pause AFTER INSERT ON units EXECUTE FUNCTION pause()",
]


async def rows() -> AsyncIterator[Row]:
    with TemporaryDirectory() as folder, PrivatePostgres() as postgres:

        def start(name: str) -> Service:
            return Service(Path(folder, name), postgres.new_database())

        with start("rate") as service:
            async with simulated_agents(service, 16, 64):
                rate = 200_000 / await run_array(service, 200_000)
        yield Row("200,000 instant units on 1,024 simulated slots", "/s", rate, at_least=15_000)

        with start("use") as service:
            async with simulated_agents(service, 50, 20, seconds=1) as agents:
                seconds = await run_array(service, 30_000)
        used = 100 * sum(agent.busy_seconds for agent in agents) / (1000 * seconds)
        yield Row("Utilisation, 30,000 one-second units on 1,000 simulated slots", "%", used, at_least=99)

        with start("slow") as service:
            service.start_agents("bench", cores=SLOTS)
            usual = 10_000 / await run_array(service, 10_000)
            for statement in _SLOWER:
                sql(service.db, statement)
            slowed = 10_000 / await run_array(service, 10_000)
        yield Row("10,000 real units, 5 ms more a commit", "/s", slowed, usual, "usual commits", at_least=0.9)


async def run_array(service: Service, units: int) -> float:
    async with AsyncClient(service.url, service.token) as client:
        start = perf_counter()
        handle = await client.submit([{"name": "u", "array": f"1-{units}", "command": [TRUE]}])
        assert (await handle.wait())["counts"] == {"done": units}
        return perf_counter() - start
