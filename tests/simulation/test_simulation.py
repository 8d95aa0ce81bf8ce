"""The engine, called from Python, against schedules that can be worked out by hand."""

from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pilotage.classad.syntax import MAX_LENGTH
from pilotage.protocol.problems import Invalid
from pilotage.protocol.resources import Resources
from pilotage_service.simulation import Platform, Scenario, draw
from tests.rig.core import document

MB = 10**6


def nodes(hosts="n1", cores="0", **keys):
    return Resources.decode(document(hosts, cores, **keys))


def run(*units, on=None, **platform):
    workload = {"units": [{"command": "true", "runtime": 10, **unit} for unit in units]}
    return Scenario(workload, Platform(on or nodes(), **{"bandwidth": MB, **platform})).run()


def reading(*paths, size=MB, **keys):
    return {"inputs": list(paths), "attributes": {"FileSizes": dict.fromkeys(paths, size)}, **keys}


def in_turn(*units):
    return [{**unit, "after": [str(at - 1)] * bool(at)} for at, unit in enumerate(units)]


def starts(outcome):
    return {span.name: span.start for span in outcome.spans}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_an_array_runs_in_waves():
    figures = run({"array": "1-6"}, on=nodes("n[1-2]", "0-1")).figures
    assert (figures["makespan"], figures["utilisation"], figures["done"]) == (20, 0.75, 6)
    assert (figures["mean_wait"], figures["longest_wait"]) == (pytest.approx(20 / 6), 10)
    assert (figures["cache_hit_rate"], figures["not_done"]) == (None, [])


def test_more_units_than_one_pass_places_start_at_once():
    assert run({"array": "1-4500"}, on=nodes("n[1-9]", "0-499")).figures["makespan"] == 10


def test_the_scheduler_keeps_a_node_for_a_wide_unit():
    narrow = {"name": "narrow", "array": "1-40", "runtime": 20}
    outcome = run({"runtime": 10}, {"name": "wide", "cores": 2}, narrow, on=nodes(cores="0-1"))
    assert starts(outcome)["wide"] == 20


@pytest.mark.parametrize(
    "keys",
    [
        {"requirements": 'Machine == "n{{index}}"'},
        {"rank": 'Machine == "n{{index}}"', "after": ["first"]},
        {"requirements": "Machine == MY.Home", "attributes": {"Home": "n{{index}}"}},
    ],
)
def test_an_index_is_filled_into_expressions_and_attributes(keys):
    outcome = run({"name": "first"}, {"name": "a", "array": "2,4", **keys}, on=nodes("n[1-4]", "0-1"))
    assert {span.name: span.ranks for span in outcome.spans if span.name != "first"} == {
        "a.2": [1],
        "a.4": [3],
    }


def test_an_expression_is_checked_for_each_index():
    longest = "{{index}}" + " " * (MAX_LENGTH - 1)
    assert run({"array": "8-9", "rank": longest}).figures["done"] == 2
    with pytest.raises(Invalid, match="unit '0': rank: "):
        run({"array": "9-10", "rank": longest})
    with pytest.raises(Invalid, match="written out for each index"):
        run({"array": "1-4000000", "rank": "{{index}}"})


def test_an_output_goes_to_the_service_and_from_there_to_its_reader():
    sizes = {"out/{{index}}.dat": 2 * MB, "undeclared": MB}
    maker = {"name": "make", "array": "1-2", "outputs": ["out > d"], "attributes": {"FileSizes": sizes}}
    outcome = run(maker, {"name": "use", "inputs": ["make:d/*.dat"]}, on=nodes("n[1-2]"))
    assert starts(outcome) == {"make.1": 0, "make.2": 0, "use": 16}
    assert (outcome.figures["bytes_out"], outcome.figures["bytes_in"]) == (4 * MB, 4 * MB)


def test_the_service_s_link_is_shared():
    units, two = [reading("a", name="a"), reading("b", name="b")], nodes("n[1-2]")
    assert starts(run(*units, on=two)) == {"a": 1, "b": 1}
    assert starts(run(*units, on=two, service_bandwidth=MB)) == {"a": 1, "b": 2}


def test_the_least_recently_used_file_goes():
    figures = run(*in_turn(*map(reading, "abacab")), cache_size=2 * MB).figures
    assert (figures["bytes_in"], figures["cache_hit_rate"]) == (4 * MB, pytest.approx(2 / 6))


def test_room_for_one_input_is_not_made_by_evicting_another():
    units = in_turn(reading("a"), reading("b"), reading("c", "a"))
    assert run(*units, cache_size=2 * MB).figures["bytes_in"] == 3 * MB


def test_a_busy_cluster_fetches_no_input_for_a_unit_that_then_runs_elsewhere():
    units = [reading(f"file{number}", runtime=10 + number) for number in range(40)]
    figures = run(*units, on=nodes("n[1-3]", "0-1")).figures
    assert figures["bytes_in"] == 40 * MB


def test_a_file_on_disk_has_its_own_size_and_is_not_read(tmp_path):
    with (tmp_path / "big").open("wb") as file:
        file.truncate(2**39)
    assert run(reading("big")).figures["bytes_in"] == 2**39


@pytest.mark.parametrize("sizes", [[1], {"a": -1}, {"a": "1G"}, {"a": True}, {"a": 2**41}])
def test_bad_sizes_are_refused(sizes):
    with pytest.raises(Invalid, match=r"unit '0': attributes\.FileSizes"):
        run({"attributes": {"FileSizes": sizes}})


def test_it_says_why_units_do_not_get_done():
    figures = run({"cores": 2}, {"after": ["0"]}, {"timeout": 4, "retries": 1}, {}).figures
    reasons = {cause["examples"][0]: cause["reason"] for cause in figures["not_done"]}
    assert reasons == {
        "0": "no node is big enough: it needs 2 cores",
        "1": "waits for 0",
        "2": "its runtime of 10 s is longer than its timeout of 4 s",
    }
    assert (figures["done"], figures["makespan"]) == (1, 18)


UNIT = st.fixed_dictionaries(
    {"cores": st.integers(1, 3), "runtime": st.sampled_from([0.01, 1, 30]), "priority": st.integers(0, 1)},
    optional={"inputs": st.lists(st.sampled_from("abcd"), min_size=1, unique=True)},
)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(UNIT, min_size=1, max_size=20), st.sampled_from([0, 2 * MB, 9 * MB]))
def test_every_unit_runs_once_and_no_node_is_oversubscribed(units, cache_size):
    units = [unit | reading(*unit["inputs"]) if "inputs" in unit else unit for unit in units]
    spans = run(*units, on=nodes("n[1-2]", "0-2"), cache_size=cache_size).spans
    assert sorted(int(span.name) for span in spans) == list(range(len(units)))
    for span in spans:
        beside = [s for s in spans if s.ranks == span.ranks and s.start <= span.start < s.end]
        assert sum(each.cores for each in beside) <= 3


@pytest.mark.parametrize(("count", "bars"), [(3, 6), (3000, 0)])
def test_the_timeline_keeps_text_as_text_and_stays_small(count, bars):
    name, two = "<script>&\ufffe", nodes("n[1-2]")
    outcome = run({"name": name, "array": f"1-{count}", "nodes": 2}, on=two)
    picture = draw(name, two, [("a < b\n", "", outcome)])
    root = ElementTree.fromstring(picture)
    assert {"<script>&\ufffd", "a < b\ufffd"} <= {text.text for text in root.findall("{*}text")}
    assert len(root.findall("{*}rect/{*}title")) == bars
    assert len(picture) < 30_000
