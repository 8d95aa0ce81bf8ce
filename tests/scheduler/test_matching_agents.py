"""Requirements and ranks as users meet them: the commands, a real service and real agents."""

import json

import pytest

from pilotage import Client
from tests.clients.commands import output
from tests.rig.api import refusal
from tests.rig.scripted import place
from tests.rig.service import Service
from tests.rig.workloads import submit, unit

NODES = {
    "old": ["Speed=1", 'Arch="arm"'],
    "new": ["Speed = 2", 'Arch="x86"'],
    "picky": ["Speed=3", 'Arch="x86"', 'Requirements=TARGET.Team == "blue"'],
}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("matching") / "home", args=["--pre-job-rank", "0.0"]) as service:
        for host, attributes in NODES.items():
            service.start_agents(host, args=[f"--attribute={text}" for text in attributes])
        yield service


@pytest.fixture
def pool(running):
    yield running
    running.http.put("/v1/ranks", json={"pre_job_rank": "0.0", "post_job_rank": "0"}).raise_for_status()


def host_of(pool, scheduler="builtin", **keys):
    workload = submit(pool, unit("u", **keys), scheduler=scheduler)
    assert workload.wait()["ok"]
    return workload.unit("u")["host"]


def test_requirements_hold_both_ways_and_the_rank_decides(pool):
    assert host_of(pool, requirements='Arch == "ARM"', rank="Speed") == "old"
    assert host_of(pool, rank="Speed") == "new"
    assert host_of(pool, rank="Speed", attributes={"Team": "blue"}) == "picky"
    options = ["--requirements", "Speed < 3", "--rank", "-Speed", "--wait", "--logs", "--shell"]
    assert "on old\n" in output(pool, "submit", *options, "--", "echo on $PILOTAGE_HOST")


def test_the_ranks_change_live(pool):
    assert "pre-job rank:  -Speed * TARGET.Sign" in output(
        pool, "ranks", "--pre-job-rank=-Speed * TARGET.Sign"
    )
    assert host_of(pool, rank="Speed", attributes={"Sign": 1}) == "old"
    assert host_of(pool, rank="-Speed", attributes={"Sign": -1}) == "new"
    with Client(pool.url, pool.token) as client:
        assert (
            client.set_ranks("0", "Speed")
            == client.ranks()
            == {"pre_job_rank": "0", "post_job_rank": "Speed"}
        )
    assert host_of(pool) == "new"
    assert host_of(pool, rank="-Speed") == "old"


def test_an_outside_scheduler_has_ranks_of_its_own(pool):
    pool.http.put("/v1/ranks", json={"pre_job_rank": "Speed"}).raise_for_status()
    pool.spawn("scheduler", "--name", "slow", "--pre-job-rank=-Speed")
    assert (host_of(pool, "slow"), host_of(pool)) == ("old", "new")


def test_a_placement_against_the_requirements_is_refused(pool):
    workload = submit(pool, unit("u", requirements="Speed > 1"), scheduler="mine")
    for host, accepted in (("old", False), ("picky", False), ("new", True)):
        verdict = place(pool, workload, "u", pool.nodes()[host]["rank"])
        assert verdict["accepted"] if accepted else "each other's requirements" in verdict["reason"]
    assert workload.wait()["ok"]


def test_explain_counts_each_clause_and_scores_the_best(pool):
    none = unit("none", requirements='Arch == "x86" && (Sped > 9 && Cpus > 0)')
    workload = submit(pool, none, unit("some", rank="Speed * 1000000.5"), scheduler="away")
    assert output(pool, "explain", workload.id).splitlines()[:10] == [
        "ready: none",
        "  no node matches: its requirements, or the nodes' own, rule out every one that is big enough",
        '  Arch == "x86" rules out 1 of 3 nodes',
        "  Sped > 9 rules out 3 of 3 nodes; no ad has sped",
        "  Cpus > 0 rules out 0 of 3 nodes",
        "  the nodes' own Requirements rule out 1 of 3 nodes",
        "ready: some",
        "  its scheduler 'away' is not connected",
        "  the nodes' own Requirements rule out 1 of 3 nodes",
        "  new matches: pre-job rank 0, rank 2000001, post-job rank 0",
    ]


def test_a_new_property_lets_a_waiting_unit_run(pool):
    workload = submit(pool, unit("u", requirements="Licensed"))
    assert workload.unit("u")["reason"].startswith("no node matches")
    output(pool, "properties", "old", "--add", "licensed")
    assert workload.wait()["ok"] and workload.unit("u")["host"] == "old"


def test_costly_expressions_hold_up_neither_drains_nor_other_work(pool):
    slow = "N != Speed && size(split(Text)) < 0"
    costly = submit(
        pool,
        *(unit(f"u{n}", requirements=slow, attributes={"N": n, "Text": "a " * 6000}) for n in range(500)),
    )
    pool.do("drain", "new")
    assert host_of(pool, rank="Speed") == "old"
    pool.do("undrain", "new")
    assert costly.do("explain")["causes"][0]["details"]
    costly.do("cancel")


def test_bad_expressions_are_refused_and_change_nothing(pool):
    reply = pool.http.post("/v1/workloads", json={"units": [unit("u", rank="1 + sise(Arch)")]})
    assert "rank: unknown function sise (did you mean 'size'?) at column 5" in refusal(reply, 422)
    reply = pool.http.put("/v1/ranks", json={"pre_job_rank": "1", "post_job_rank": "1 + )"})
    assert "post_job_rank: syntax error at column 5" in refusal(reply, 422)
    assert pool.get("/v1/ranks")["pre_job_rank"] == "0.0"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["agent", "--attribute", "Speed=1 + )"], "--attribute: syntax error at column 11"),
        (["agent", "--attribute", "cpus=9"], "sets the attribute 'cpus' itself"),
        (["serve", "--post-job-rank", ""], "--post-job-rank: the expression ends too soon"),
        (["eval", "--", "1", "1 + )"], "expression 2: syntax error at column 5"),
        (["eval", "--my", "missing.ad", "1"], "missing.ad: No such file"),
    ],
)
def test_commands_refuse_before_they_start(pool, arguments, message):
    assert message in output(pool, *arguments, status=2)


def test_eval_reads_ads_as_people_save_them(pool, tmp_path):
    (tmp_path / "my").write_bytes(b"\xef\xbb\xbfNeeds = 2 * 3\r\n\r\n# a note\r\nFits = cpus >= Needs\r\n")
    (tmp_path / "target").write_text('Cpus=8\nName = "\\033[2J"')
    texts = ["Fits", "-TARGET.Cpus / 3.2", "MY.Cpus", "{Name, 1 / 0}"]
    printed = output(pool, "eval", "--my", "my", "--target", "target", "--", *texts, cwd=tmp_path)
    assert printed.splitlines() == ["true", "-2.5", "undefined", '{ "\\033[2J",error }']


def test_ranks_are_stored_and_an_old_flag_does_not_undo_a_change(make_service):
    service = make_service(args=["--pre-job-rank", "1", "--post-job-rank", "2"])
    service.http.put("/v1/ranks", json={"pre_job_rank": "3", "post_job_rank": "4"}).raise_for_status()
    service.kill()
    service.args[-1] = "5"
    service.start()
    assert json.loads(output(service, "ranks", "--json")) == {"pre_job_rank": "3", "post_job_rank": "5"}
