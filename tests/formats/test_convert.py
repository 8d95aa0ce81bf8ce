"""`pilotage convert`, and running what it prints."""

import json
from pathlib import Path

import pytest

from tests.clients.commands import output
from tests.formats.traces import fork


@pytest.fixture
def user(make_service, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return make_service(start=False, db=None)


def test_a_dag_goes_to_json_and_back_and_runs(user):
    Path("a.in").write_text("#@ 1 t ID1\nTASK a/é -t 2 touch 'x y'\nTASK b?#1 mv x\\ y z\nEDGE a/é b?#1\n")
    Path("a.json").write_text(first := output(user, "convert", "a.in", "--to", "json"))
    Path("a.dag").write_text(dag := output(user, "convert", "a.json", "--to", "pmc", "--walltime", "1h"))
    assert dag.startswith("# pegasus-mpi-cluster --max-wall-time 55 a.dag\n#@ 1 t ID1\n")
    assert json.loads(output(user, "convert", "a.dag")) == json.loads(first)
    output(user, "run", "a.dag")
    assert Path("z").exists()


def test_an_empty_dag_is_an_empty_workload(user):
    Path("a.dag").touch()
    assert json.loads(output(user, "convert", "a.dag")) == {"name": "a", "units": []}
    output(user, "run", "a.dag")


def test_refusals_give_the_line(user):
    Path("a.yaml").write_text("units:\n- command: x\n- command: y\n  gpus: 1\n")
    refusal = output(user, "convert", "a.yaml", "--to", "pmc", status=2)
    assert "a.yaml:3: unit '1': PMC cannot express 'gpus'" in refusal
    assert "no WfFormat trace" in output(user, "convert", "a.yaml", "--time-scale", 2, status=2)


def test_a_trace_is_replayed_with_its_files(user):
    Path("t.json").write_text(json.dumps(fork()))
    Path("w.json").write_text(output(user, "convert", "t.json", "--time-scale", 0, "--size-scale", 0.1))
    output(user, "run", "w.json", "--cores", 2)
    assert {path.name: path.stat().st_size for path in Path("replayed").iterdir()} == {
        "a_b": 10**5,
        "a_b-1": 1,
    }


def test_arrays_that_clustering_wrote_out_pass_the_same_files(user):
    make = {
        "array": "1-2",
        "command": "echo $PILOTAGE_INDEX | tee f g{{index}}",
        "outputs": ["f", "g{{index}}"],
    }
    inputs = ["a:f", "a:g{{index}}", "s:g* > all", "b:h > in", "a:g{{index}} > k{{index}}", "a.2:f > f2"]
    units = [
        {"name": "a", "stage": "s", **make},
        {"name": "b", "array": "1-2", "command": "cp f h", "inputs": ["a.{{index}}:f"], "outputs": ["h"]},
        {
            "name": "c",
            "command": "x=$(grep -r . | sort); echo $x > seen",
            "inputs": inputs,
            "outputs": ["seen"],
        },
    ]
    Path("w.json").write_text(json.dumps({"units": units}))
    Path("c.json").write_text(output(user, "convert", "w.json", "--cluster", "size=1"))
    for name in "wc":
        output(user, "run", f"{name}.json", "--to", name)
    assert Path("c/seen").read_text() == Path("w/seen").read_text()
    assert len(Path("c/seen").read_text().split()) == 11
