"""`pilotage run`, with a service of its own."""

import json
import signal
from pathlib import Path

import psutil
import pytest

from tests.clients.commands import output
from tests.rig.wait import until
from tests.rig.workloads import unit


@pytest.fixture
def user(make_service, tmp_path, monkeypatch):
    """Runs commands in an empty folder, with settings that a private service must ignore."""
    monkeypatch.chdir(tmp_path)
    strays = {"PILOTAGE_URL": "not a URL", "PILOTAGE_DB": "nor this", "PILOTAGE_TOKEN": "wrong"}
    return make_service(start=False, db=None, env=strays)


def write(*units):
    Path("w.json").write_text(json.dumps({"units": units}))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_the_example_estimates_pi(user):
    example = Path(__file__).parents[2] / "examples/pi.yaml"
    assert "pi is about 3.14" in output(user, "run", example, "--logs")
    assert output(user, "logs", example, "estimate").startswith("pi is about 3.14")
    assert not Path("pi-darts").exists()


def test_what_a_second_run_does_follows_from_the_first(user):
    units = [unit("a", "echo a >> log"), unit("b", "test -e fixed", after=["a"])]
    write(*units)
    assert "b failed" in output(user, "run", "w.json", status=1)
    write(unit("a", after=["typo"]))
    assert "unknown name 'typo'" in output(user, "run", "w.json", status=2)
    write(*units)
    Path("fixed").touch()
    assert "rerunning the 1 unit" in user.cli("run", "w.json", check=True).stderr
    assert Path("log").read_text() == "a\n"
    assert "the last run succeeded" in user.cli("run", "w.json", check=True).stderr
    write(units[0])
    assert "has changed" in user.cli("run", "w.json", check=True).stderr
    assert Path("log").read_text() == "a\n" * 3


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_leaves_no_process_and_resumes(user, gate, stop):
    write(unit("a", "echo a >> log"), unit("b", f"echo hi; touch started; {gate.command}", after=["a"]))
    run = user.spawn("run", "w.json")
    until(Path("started").exists, "the second unit")
    assert "being run already" in output(user, "run", "w.json", status=1)
    assert output(user, "logs", "w.json", "b") == "hi\n"
    family = psutil.Process(run.pid).children(recursive=True)
    run.send_signal(stop)
    run.wait()
    if stop == signal.SIGINT:
        assert run.returncode == 130
        assert not list(filter(is_alive, family))
    gate.open()
    assert "resuming the unfinished run, with 1 of 2" in user.cli("run", "w.json", check=True).stderr
    assert Path("log").read_text() == "a\n"


def test_a_unit_that_never_fits_ends_the_run(user):
    write(unit("wide", cores=3), unit("small", "touch ran"))
    assert "wide: no node is big enough" in output(user, "run", "w.json", "--cores", 2, status=1)
    assert Path("ran").exists()
    assert output(user, "run", "w.json", "--cores", 3) == "2 done\n"


def test_units_that_want_other_nodes_end_the_run(user):
    write(unit("wide", nodes=2), unit("picky", requirements='TARGET.Machine == "elsewhere"'))
    told = output(user, "run", "w.json", status=1)
    assert "wide: no pilot has enough nodes" in told and "picky: no node matches" in told


def test_a_run_fetches_its_outputs_and_replaces_only_its_own(user):
    write(unit("a", "echo >> {{site.log}}; cat in > out; test -s in", inputs=["in"], outputs=["out"]))
    assert "give --value log=" in output(user, "run", "w.json", status=2)
    run = ["run", "w.json", "--value", f"log={Path('log').absolute()}"]
    assert "'in' does not exist" in output(user, *run, status=2)
    Path("in").touch()
    output(user, *run, status=1)
    assert Path("out").read_text() == ""
    Path("in").write_text("one")
    assert "has changed" in user.cli(*run, check=True).stderr
    assert Path("out").read_text() == "one"
    Path("out").write_text("edited")
    assert "would overwrite 1 different file: 'out'" in output(user, *run, status=1)
    assert Path("out").read_text() == "edited"
    assert "only its outputs are left" in user.cli(*run, "--force", check=True).stderr
    assert (Path("out").read_text(), Path("log").read_text()) == ("one", "\n" * 3)
