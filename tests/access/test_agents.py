"""An agent speaks only for its own attempts, and reaches only their files."""

from types import SimpleNamespace

import pytest

from tests.rig.api import ok, refusal
from tests.rig.furnished import file
from tests.rig.scripted import place
from tests.rig.workloads import submit, unit


@pytest.fixture
def pair(furnished, scripted_agent, request):
    """Two agents with tokens of their own. Each has one unit of a workload, with one input."""
    names = [f"{request.node.name[-20:]}-{side}" for side in "ab"]
    inputs = {name: file("", name.encode()) for name in names}
    units = [unit(name, inputs=[name]) for name in names]
    workload = submit(furnished, *units, files={name: [inputs[name]] for name in names}, scheduler="by-hand")
    agents = [scripted_agent(furnished.as_role("agent", name), name, cores="0") for name in names]
    for agent, name in zip(agents, names, strict=True):
        assert place(furnished, workload, name, agent.connect()["rank"])["accepted"]
        agent.name, agent.key, agent.input = name, agent.next_run()["key"], inputs[name]["hash"]
    return SimpleNamespace(workload=workload, mine=agents[0], other=agents[1])


def test_reports_on_other_attempts_change_nothing(pair):
    before, (id, number, attempt) = pair.workload.units(), pair.mine.key
    for key in (
        pair.other.key,
        [id, number, attempt + 1],
        [id, number - 2, attempt],
        [id + 1, number, attempt],
    ):
        pair.mine.start(key)
        pair.mine.finish(key, outputs=[file("forged", b"x")])
        pair.mine.report(returned=[key])
    assert pair.workload.units() == before
    pair.mine.finish(pair.mine.key)
    assert pair.workload.unit(pair.mine.name)["state"] == "done"


def test_a_hello_claims_no_other_agent_or_attempt(pair, scripted_agent):
    before = pair.workload.units()
    assert "another token" in scripted_agent(pair.mine.api, **pair.other.hello).connect()["refused"]
    welcome = scripted_agent(pair.mine.api, "claimant", cores="0").connect(attempts=[pair.other.key])
    assert welcome["forget"] == [pair.other.key]
    assert pair.workload.units() == before


def test_it_reads_the_inputs_of_its_attempt_while_that_lasts(pair):
    def read(input, number):
        return pair.mine.api.http.get(
            f"/v1/blobs/{input}", params={"workload": pair.workload.id, "unit": number}
        )

    assert read(pair.mine.input, 0).text == pair.mine.name
    refusal(read(pair.other.input, 0), 403)
    refusal(read(pair.other.input, 1), 403)
    both = {"workload": pair.workload.id, "unit": [0, 1], "hash": [pair.mine.input, pair.other.input]}
    refusal(pair.mine.api.http.get("/v1/blobs", params=both), 403)
    pair.mine.finish(pair.mine.key)
    refusal(read(pair.mine.input, 0), 403)


def test_a_result_cannot_name_a_file_of_others(furnished, pair):
    secret = file("stolen", b"a secret", inline=False)
    ok(furnished.things.owner.http.put(f"/v1/blobs/{secret['hash']}", content=b"a secret"))
    pair.mine.finish(pair.mine.key, stdout={"blob": secret["hash"]}, outputs=[secret])
    assert pair.workload.output(pair.mine.name) == b""
    refusal(furnished.http.get(f"{pair.workload.unit_path(pair.mine.name)}/outputs/stolen"), 404)
