"""Which files a unit gets, and what a submission may not ask for."""

import pytest

from pilotage.protocol.problems import Invalid
from pilotage_service.core.units import staging
from tests.rig.core import Bench
from tests.rig.manifests import inline, stored

X, Y = inline(b"x"), inline(b"y")


@pytest.mark.parametrize(
    ("spec", "files", "message"),
    [
        ({"inputs": ["a/x", "b/x"]}, {"a/x": [X], "b/x": [Y]}, "'a/x' and 'b/x' have one target"),
        ({"inputs": ["*.top", "b/x.top"]}, {"*.top": [X | {"path": "x.top"}], "b/x.top": [Y]}, "one target"),
        ({"inputs": ["a", "b > a/b"]}, {"a": [X], "b": [Y]}, "needs a folder"),
        ({"inputs": ["absent"]}, {}, "'absent' was not uploaded"),
        ({"inputs": ["in{{index}}"], "array": "0-1"}, {"in0": [X]}, "'in1' was not uploaded"),
        ({"inputs": ["a"]}, {"a": [stored(b"x")]}, "was not uploaded"),
        ({"inputs": ["a"]}, {"a": [X | {"data": Y["data"]}]}, "does not match its hash"),
        ({"inputs": ["nobody:out"]}, {}, "nobody"),
        ({"inputs": ["first:other"]}, {}, "other"),
        ({"inputs": ["a > ../a"]}, {"a": [X]}, "leaves the sandbox"),
        ({"inputs": ["a > /a"]}, {"a": [X]}, "leaves the sandbox"),
        ({"inputs": ["a"]}, {"a": [X | {"path": "b/../../.."}]}, "leaves the sandbox"),
        ({"inputs": ["first:../out"]}, {}, "leaves the sandbox"),
        ({"outputs": ["../out"]}, {}, "leaves the sandbox"),
        ({"outputs": ["out > ../out"]}, {}, "leaves the sandbox"),
        ({"outputs": ["a > out", "b > out"]}, {}, "one target"),
        ({"checkpoint": ["/state"]}, {}, "leaves the sandbox"),
    ],
)
def test_bad_files_are_refused_and_change_nothing(spec, files, message):
    bench = Bench()
    with pytest.raises(Invalid, match=message):
        bench.submit({"name": "first", "outputs": ["out"]}, spec, files=files)
    assert not any(vars(bench.commit()).values())


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        ("run.1:out", {"out": b"1"}),
        ("run.1:out > it's $HOME", {"it's $HOME": b"1"}),
        ("run:out", {"run.0/out": b"0", "run.1/out": b"1"}),
        ("run:log{{index}}", {"log0": b"log of 0", "log1": b"log of 1"}),
        ("run:log* > logs", {"logs/log0": b"log of 0", "logs/log1": b"log of 1"}),
    ],
)
def test_outputs_stay_apart_and_feed_other_units(wanted, expected):
    bench = Bench()
    bench.join("n")
    run = {"name": "run", "array": "0-1", "outputs": ["out", "log{{index}}"]}
    *runs, reader = bench.submit(run, {"inputs": [wanted]}).units
    for n, unit in enumerate(runs):
        assert reader.state == "waiting"
        bench.end(unit, outputs=[inline(b"%d" % n, "out"), inline(b"log of %d" % n, f"log{n}")])
    assert reader.state == "placed"
    assert staging.inputs_of(reader) == [stored(content, path) for path, content in expected.items()]


def test_a_unit_fails_naming_an_input_that_its_producer_did_not_make():
    bench = Bench()
    bench.join("n")
    maker, reader = bench.submit({"name": "make", "outputs": ["*.log"]}, {"inputs": ["make:b.log"]}).units
    bench.end(maker, outputs=[inline(b"", "a.log")])
    assert (reader.state, reader.reason) == ("failed", "make has no output 'b.log'")
