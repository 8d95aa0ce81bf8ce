"""The pilots that a workload needs."""

import json

import pytest

from pilotage.planning import Limits, plan
from pilotage.protocol.pilots import margin
from pilotage.protocol.problems import Invalid
from tests.clients.commands import output

HOUR = 3600.0
SITE = Limits(nodes=4, cores=8, walltime=12 * HOUR, pilots=10)


def planned(*units, limits=SITE, **options):
    return plan({"units": [{"command": "true", **unit} for unit in units]}, limits, **options)


def shapes(made):
    return [(p["round"], p["count"], p["nodes"], p["cores"]) for p in made["pilots"]]


def test_width_and_critical_path_follow_staged_files():
    made = planned(
        {"name": "prep", "runtime": 600},
        {"name": "run", "array": "0-15", "cores": 4, "runtime": HOUR, "inputs": ["prep:x"]},
        {"name": "sum", "runtime": 60, "inputs": ["run.3:y"]},
    )
    assert (made["width"], made["critical_path"], made["duration"]) == (64, 4260, 4260)
    assert shapes(made) == [(1, 2, 4, 8)]
    walltime = made["pilots"][0]["walltime"]
    assert 4260 < walltime - margin(walltime) < 1.2 * 4260
    assert made["core_hours"] == pytest.approx(64 * walltime / HOUR)


def test_a_chain_needs_one_core():
    made = planned({"runtime": 60}, *({"runtime": 60, "after": [str(n)]} for n in range(9)))
    assert (made["width"], made["critical_path"], shapes(made)) == (1, 600, [(1, 1, 1, 1)])


def test_a_cap_makes_it_longer_and_the_walltime_adds_rounds():
    bag = {"array": "1-96", "runtime": HOUR}
    assert planned(bag, limits=SITE._replace(pilots=1))["duration"] == 3 * HOUR
    made = planned(bag, limits=SITE._replace(pilots=1, walltime=3 * HOUR))  # the margin costs the third wave
    assert shapes(made) == [(1, 1, 4, 8), (2, 1, 4, 8)]


def test_units_are_not_split_over_nodes_or_pilots():
    assert shapes(planned({"array": "1-3", "cores": 5})) == [(1, 1, 3, 8)]
    assert shapes(planned({"array": "1-4", "cores": 8, "nodes": 3})) == [(1, 4, 3, 8)]
    assert shapes(planned({"array": "1-4", "gpus": 1}, limits=SITE._replace(gpus=2))) == [(1, 1, 2, 4)]


def test_stages_cost_their_sum():
    first, second = [{"stage": "a", "runtime": 10}] * 10_000, [{"after": ["a"], "runtime": 20}] * 10_000
    made = planned(*first, *second)
    assert (made["width"], made["critical_path"]) == (10_000, 30)


@pytest.mark.parametrize(
    ("unit", "words"),
    [
        ({"cores": 9}, "needs 9 cores, and a node has 8"),
        ({"gpus": 1}, "needs 1 GPU"),
        ({"nodes": 5}, "at most 4"),
        ({"runtime": 12 * HOUR - 60}, "can never fit"),
        ({"after": ["typo"]}, "'typo'"),
        ({"after": ["0"]}, "cycle"),
    ],
)
def test_what_cannot_run_is_refused(unit, words):
    with pytest.raises(Invalid, match=words):
        planned(unit)


def test_the_command_needs_no_service_and_says_what_it_assumed(make_service, tmp_path):
    user, file = make_service(start=False, db=None), tmp_path / "w.json"
    file.write_text(json.dumps({"units": [{"array": "1-16", "command": "true"}]}))
    printed = output(user, "plan", file, "--cores", 8, "--walltime", "1h")
    assert "Assumed: 0:10:00 for 16 units without a runtime" in printed
    assert "3.7 core-hours" in printed
    assert "give --cores and --walltime" in output(user, "plan", file, status=1)


def test_a_cluster_stays_within_one_pilot_and_holds_up_no_other_unit():
    bag = {"array": "1-96", "runtime": HOUR}
    assert shapes(planned(bag)) == shapes(planned(bag | {"cluster": "c{{index}}"})) == [(1, 3, 4, 8)]
    made = planned(bag | {"cluster": "a"})
    assert (shapes(made), made["duration"]) == ([(1, 1, 4, 8)], 3 * HOUR)
    made = planned(*[{"runtime": HOUR, "cluster": "a"}] * 96, {"array": "1-32", "runtime": 3 * HOUR})
    assert (shapes(made), made["duration"]) == ([(1, 2, 4, 8)], 3 * HOUR)


def test_pilots_are_cut_to_whole_clusters():
    clusters = ({"array": "1-24", "cluster": label} for label in "abcd")
    assert shapes(planned(*clusters)) == [(1, 4, 3, 8)]
