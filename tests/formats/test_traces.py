import json
from pathlib import Path

import pytest

from pilotage import Client
from pilotage.formats import BadFile, WorkloadFile
from pilotage.formats.outline import Outline
from pilotage.formats.wfformat import Scale
from pilotage.protocol.resources import Resources
from pilotage_service.simulation import Platform, Scenario
from tests.formats.traces import fork
from tests.rig.core import document

SAMPLES = Path(__file__).parents[3] / "shared/samples/wfinstances"


def units_of(folder, trace, scale=None):
    (path := folder / "t.json").write_text(json.dumps(trace, indent=1))
    return {unit["name"]: unit for unit in WorkloadFile.read(path, scale=scale).workload["units"]}


@pytest.mark.parametrize("version", ["1.5", "1.6"])
def test_a_trace_is_scaled_and_its_critical_path_goes_first(tmp_path, version):
    units = units_of(tmp_path, fork() | {"schemaVersion": version}, Scale(time=0.5, size=0.1))
    assert {name: unit["runtime"] for name, unit in units.items()} == {"split": 5, "short": 0.001, "long": 15}
    assert sorted(units, key=lambda name: -units[name]["priority"]) == ["split", "long", "short"]
    assert units["split"]["attributes"]["FileSizes"] == {"replayed/a_b": 100_000, "replayed/a_b-1": 1}
    assert units["split"]["outputs"] == ["replayed/a_b", "replayed/a_b-1"]
    assert "inputs" not in units["split"]
    assert (units["long"]["inputs"], units["long"]["cores"]) == (["split:replayed/a_b"], 2)
    assert units["long"]["command"] == ["sleep", "15.0000"]


@pytest.mark.parametrize("version", ["1.4", "1.0", "2.0", None])
def test_other_versions_are_refused(tmp_path, version):
    with pytest.raises(BadFile, match=r"t.json:2: this WfFormat trace .* only 1.5 and 1.6"):
        units_of(tmp_path, {"schemaVersion": version, "workflow": {"tasks": []}})


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda w, tasks: w.pop("execution"), "workflow.execution is missing"),
        (lambda w, tasks: w["execution"]["tasks"].pop(), "task 'long': .* no runtime"),
        (lambda w, tasks: w["execution"]["tasks"][0].update(runtimeInSeconds=-1), "runtimeInSeconds"),
        (lambda w, tasks: w["specification"]["files"].clear(), "no size for its output '/a/b'"),
        (lambda w, tasks: tasks.append(tasks[0]), "an earlier task has this id"),
        (lambda w, tasks: tasks[1]["parents"].append("typo"), "there is no task 'typo'"),
        (lambda w, tasks: tasks[1]["parents"].clear(), "its child 'short' does not have it"),
        (lambda w, tasks: tasks[0]["children"].clear(), "its parent 'split' does not have it"),
        (lambda w, tasks: tasks[2].update(children=["long"], parents=["split", "long"]), "long -> long"),
    ],
)
def test_a_broken_trace_is_refused_at_its_line(tmp_path, spoil, words):
    trace = fork()
    spoil(trace["workflow"], trace["workflow"]["specification"]["tasks"])
    with pytest.raises(BadFile, match=rf"t.json:\d+: .*{words}"):
        units_of(tmp_path, trace)


@pytest.fixture
def paths():
    if not SAMPLES.is_dir():
        pytest.skip("needs ../shared/samples/wfinstances")
    found = [path for path in SAMPLES.glob("*.json") if path.name != "index.json"]
    assert len(found) == 8
    return found


def test_real_traces_keep_their_tasks_edges_and_work(paths):
    for path in paths:
        workflow = json.loads(path.read_text())["workflow"]
        outline = Outline(WorkloadFile.read(path).workload["units"])
        parents = {task["id"]: set(task["parents"]) for task in workflow["specification"]["tasks"]}
        assert {name: set(names) for name, names in outline.parents.items()} == parents
        for run in workflow["execution"]["tasks"]:
            assert outline.specs[run["id"]]["runtime"] == pytest.approx(run["runtimeInSeconds"], abs=0.0011)


def test_real_traces_are_replayed_on_agents(paths, cluster):
    with Client(home=cluster.home) as client:
        workloads = [WorkloadFile.read(path, scale=Scale(time=0, size=1e-4)).workload for path in paths]
        for workload, handle in [(each, client.submit(each)) for each in workloads]:
            handle.wait(120, check=True)
            sizes = {path: n for u in workload["units"] for path, n in u["attributes"]["FileSizes"].items()}
            assert {file["path"]: file["size"] for file in handle.outputs()} == sizes


def test_simulated_traces_keep_within_the_bound_of_any_list_schedule(paths):
    for path in paths:
        workload = WorkloadFile.read(path).workload
        narrow, wide = (
            Scenario(workload, Platform(Resources.decode(document("n1", cores)), bandwidth=1e18))
            .run()
            .figures
            for cores in ("0-7", "0-199")
        )
        work, critical_path = sum(unit["runtime"] for unit in workload["units"]), wide["makespan"]
        assert narrow["done"] == wide["done"] == len(workload["units"])
        assert work / 8 <= narrow["makespan"] <= work / 8 + critical_path
