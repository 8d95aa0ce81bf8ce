"""Schedulers as clients of a real service."""

import subprocess
import sys
from pathlib import Path

from tests.rig.workloads import submit, unit

EXAMPLE = Path(__file__).parents[2] / "examples" / "scheduler.py"


def test_the_example_places_the_shortest_unit_first(cluster):
    units = [unit(f"u{seconds}", cores=4, runtime=seconds) for seconds in (30, 10, 40, 20)]
    workload = submit(cluster, *units, scheduler="shortest-first")
    assert workload.info()["counts"] == {"ready": 4}
    with subprocess.Popen(
        [sys.executable, EXAMPLE], env=cluster.env, stdout=subprocess.PIPE, text=True
    ) as example:
        try:
            assert workload.wait()["ok"]
            lines = [next(example.stdout) for _ in units]
        finally:
            example.kill()
    expected = [f"workload {workload.id}, unit {number}" for number in (1, 3, 0, 2)]
    assert [line.split(": placed on rank")[0] for line in lines] == expected


def test_the_command_schedules_across_a_restart_and_stops_when_asked(service):
    service.start_agents("a")
    scheduler = service.spawn("scheduler", "--name", "night")
    assert submit(service, unit("before", array="1-50"), scheduler="night").wait()["ok"]
    service.kill()
    service.start()
    assert submit(service, unit("after", array="1-50"), scheduler="night").wait()["ok"]
    scheduler.terminate()
    assert scheduler.wait(30) == 0


def test_an_empty_name_is_refused(shared_service):
    refusal = shared_service.cli("scheduler", "--name", "")
    assert refusal.returncode
    assert "name is empty" in refusal.stderr
