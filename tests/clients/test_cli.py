import codecs
import json
import re
import time
from importlib.metadata import version

import pytest

from pilotage.cli.output import printable
from tests.clients.commands import output
from tests.rig.api import inventory, ok


@pytest.fixture
def service(shared_service):
    shared_service.load(inventory("n[1-4]", "0-3"))
    shared_service.do("online", "n[1-4]")
    return shared_service


def rows(table):
    return [re.split(r" {2,}", line.strip()) for line in table.splitlines()[1:]]


def test_verbs_name_the_hosts_and_tables_group_them(service):
    assert output(service, "drain", "0-1", "[red]fan[/]", "--wait") == "Held 2 nodes: n[1-2]\n"
    assert json.loads(output(service, "exclude", "n4", "lent", "--json"))["changed"] == "3"
    assert [(row[0], row[4]) for row in rows(output(service, "nodes"))] == [
        ("up", "n3"),
        ("drained", "n[1-2]"),
        ("excluded", "n4"),
    ]
    assert ["hold", "admin", "n[1-2]", "[red]fan[/]"] in [row[1:] for row in rows(output(service, "holds"))]
    assert rows(output(service, "history", "--limit", 1))[0][1:5] == ["admin", "exclude", "n4", "lent"]
    assert json.loads(output(service, "nodes", "--json")) == service.get("/v1/nodes")


def test_undrain_names_the_other_holders_and_exits_1(service):
    service.do("drain", "n[1-2]", holder="ann", reason="fan")
    assert "ann still holds n[1-2]: fan" in output(service, "undrain", "n[1-4]", status=1)
    assert output(service, "undrain", "n[1-4]", "--all") == "Released 2 nodes: n[1-2]\n"


def test_exit_statuses(service, tmp_path):
    service.do("online", "n1", busy=True)
    assert "n1" in output(service, "drain", "n1", "--wait", "--timeout", 0, status=124)
    assert "stray" in output(service, "drain", "stray", status=1)
    assert "looks like ranks" in output(service, "inventory", "declare", "1-64", "--cores", 2, status=2)
    assert "--add" in output(service, "properties", "n1", status=2)
    assert "pilotage serve" in output(service, "acquire", status=1, env={"PILOTAGE_HOME": str(tmp_path)})


def test_many_nodes_with_many_reasons_fit_a_screen(service):
    output(service, "inventory", "declare", "big[1-16000]", "--cores", 64, "--replace")
    for first in range(1, 31):
        service.do("drain", ",".join(f"big{n}" for n in range(first, 16000, 500)), reason=f"fault {first}")
    table = output(service, "nodes")
    assert len(table.splitlines()) < 10
    assert max(map(len, table.splitlines())) < 130
    assert sum(int(row[1].replace(",", "")) for row in rows(table)) == 16000
    assert len(rows(output(service, "nodes", "--full"))) == 31


def test_declare_adds_and_resizes_and_keeps_the_rest(service):
    service.do("properties", "n[3-4]", add=["old"])
    output(service, "inventory", "declare", "n[4-5]", "--cores", 8, "--gpus", 2, "--property", "new")
    found = [(n["rank"], n["cores"], n["gpus"], n["properties"]) for n in service.nodes("n[3-5]").values()]
    assert found == [(2, "0-3", "", ["old"]), (3, "0-7", "0-1", ["new", "old"]), (4, "0-7", "0-1", ["new"])]
    assert ["2", "8", "2", "3-4", "n[4-5]"] in rows(output(service, "inventory"))


def test_load_removes_hosts_only_when_told_to(service, tmp_path):
    file = tmp_path / "R.json"
    text = json.dumps(inventory("n[1-2]", "0-1"), indent=2)
    file.write_bytes(codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode())
    assert "n[3-4]" in output(service, "inventory", "load", file, status=1)
    assert len(service.nodes()) == 4
    assert "Removed n[3-4]" in output(service, "inventory", "load", file, "--replace")
    assert list(service.nodes()) == ["n1", "n2"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("{", "not valid JSON"), ("{}", "is missing"), (json.dumps(inventory("n1", "0-1")), "2 ranks")],
)
def test_a_bad_file_exits_2_and_changes_nothing(service, text, cause):
    assert cause in output(service, "inventory", "load", "-", "--replace", input=text, status=2)
    assert len(service.nodes()) == 4


def test_acquire_speaks_of_hosts_and_resumes(service):
    cursor = service.snapshot()["cursor"]
    follower = service.spawn("acquire", "--count", 3)
    assert "4 nodes; up n[1-4]" in next(follower.stdout)
    service.do("drain", "n2")
    service.load(inventory("n[1-3]", "0-2"))
    drained, shrunk = follower.communicate()[0].splitlines()
    assert drained.endswith("down n2")
    assert shrunk.endswith("down n4; shrink n4")
    assert json.loads(output(service, "acquire", "--after", cursor, "--count", 1))["down"] == "1"


def test_a_token_from_creation_to_revocation(service):
    env = {"PILOTAGE_TOKEN": output(service, "token", "create", "a.b", "--role", "viewer")}
    assert "viewer" in output(service, "drain", "n1", status=1, env=env)
    assert ["a.b", "viewer"] in [row[:2] for row in rows(output(service, "token", "list"))]
    output(service, "token", "revoke", "a.b")
    assert "token" in output(service, "nodes", status=1, env=env)


def test_version_and_completion(service):
    assert output(service, "--version") == f"pilotage {version('pilotage')}\n"
    env = {"_PILOTAGE_COMPLETE": "complete_bash", "COMP_WORDS": "pilotage und", "COMP_CWORD": "1"}
    assert output(service, env=env).split() == ["undrain"]


@pytest.mark.parametrize(
    ("arguments", "spared"),
    [
        (["--help"], {"httpx", "pydantic"}),
        (["drain", "n1"], {"pilotage.protocol.requests"}),  # Typer itself converts arguments with pydantic
    ],
)
def test_short_commands_import_no_slow_library(service, arguments, spared):
    result = service.cli(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0
    assert "typer" in imported
    assert not imported & {"rich", "pilotage_service", *spared}


def test_text_cannot_drive_a_terminal():
    assert printable("é \x1b[2J\n\u202e") == r"é \x1b[2J\n\u202e"


def test_a_window_is_planned_listed_and_called_off(service):
    said = output(service, "drain", "n[1-2]", "switch", "--at", "2099-03-01 08:00", "--until", "17:00")
    assert said == "Will hold 2 nodes: n[1-2] from 2099-03-01 08:00:00 until 2099-03-01 17:00:00\n"
    listed = ["2099-03-01 08:00:00", "2099-03-01 17:00:00", "window", "admin", "n[1-2]", "switch"]
    assert listed in rows(output(service, "holds"))
    assert "add --windows" in output(service, "undrain", "n[1-2]")
    assert "n[1-2]" in output(service, "undrain", "n[1-4]", "--windows")
    assert "'soon' is not a time" in output(service, "drain", "n1", "--at", "soon", status=2)
    assert "in the past" in output(service, "drain", "n1", "--at", "2020-01-01", status=2)


def test_watching_nodes_shows_a_hold_come_and_go_by_itself(service):
    with service.spawn("nodes", "--watch") as watch:
        try:
            assert any("n[1-4]" in line for line in watch.stdout)
            service.do("drain", "n1", reason="soon over")
            assert any("soon over" in line for line in watch.stdout)
            service.do("drain", "n1", update=True, until=time.time() + 2)
            assert any("n[1-4]" in line for line in watch.stdout)
        finally:
            watch.terminate()


def test_watching_a_workload_ends_when_it_does(cluster, gate):
    id = ok(cluster.http.post("/v1/workloads", json={"units": [{"command": gate.command}]}))["id"]
    with cluster.spawn("status", id, "--watch") as watch:
        assert any("1 running" in line for line in watch.stdout)
        gate.open()
        assert "is done" in watch.stdout.read()
    assert watch.returncode == 0


def test_help_starts_with_run_and_a_slip_gets_a_suggestion(service):
    listed = re.findall(r"^  ([a-z]+) {2,}(.*)", output(service, "--help"), re.MULTILINE)
    assert listed[0][0] == "run"
    assert [name for name, summary in listed if summary.endswith("...")] == []
    assert "did you mean 'drain'" in output(service, "drian", status=2)
