"""Local inputs on their way in, and outputs on their way back."""

import json
import os
from pathlib import Path

import pytest

from pilotage import AsyncClient, Client
from pilotage.protocol.problems import Conflict, Invalid
from pilotage.sdk import inputs
from pilotage.sdk.outputs import places_of
from tests.clients.commands import output


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


@pytest.fixture
def client(cluster):
    with Client(home=cluster.home) as client:
        yield client


def write(files):
    for path, content in files.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(content)


def tree(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in Path(folder).rglob("*") if p.is_file()}


def finished(client, work):
    handle = client.submit(work)
    handle.wait(60, check=True)
    return handle


def test_files_folders_globs_and_indices_arrive(client):
    write({"d/sub/x": b"", "a.txt": b"", "b.txt": b"", "in/7": b"", "it's $a: b": b"", "e[1]": b""})
    sources = ["d", "*.txt > texts/", "in/{{index}} > mine", Path("it's $a: b"), "e[1]"]
    handle = finished(client, {"array": "7", "command": "find . -type f", "inputs": sources})
    arrived = {line.removeprefix("./") for line in handle.stdout().decode().splitlines()}
    assert arrived == {"d/sub/x", "texts/a.txt", "texts/b.txt", "mine", "it's $a: b", "e[1]"}


def test_empty_folders_travel_in_between_units_and_back(client):
    write({"d/x": b"", "own/y": b""})
    for name in ("none", "d/sub"):
        Path(name).mkdir()
    local = ["none", "d", "none > d/sub", "none > .", "none > full", "d/x > full/x"]
    make = "rmdir d/sub none && rm full/x && mkdir out"
    units = [
        {"name": "make", "array": "1-2", "command": make, "inputs": local, "outputs": ["out"]},
        {"command": "rmdir out && mkdir out && echo > out/z", "inputs": ["make.1:out"], "outputs": ["out"]},
        {"command": "mkdir -p a/b", "outputs": ["a"]},
        {"command": "test -d none", "cwd": "own", "inputs": ["none", "none > ."]},
    ]
    handle = finished(client, units)
    for _ in range(2):
        assert [file["path"] for file in handle.fetch("got")] == ["out/z"]
    assert {str(path) for path in Path("got").rglob("*")} == {"got/out", "got/out/z", "got/a", "got/a/b"}


def test_a_shared_file_is_read_once_and_uploaded_once(client):
    write({"big": os.urandom(100_000)})
    units = [{"command": "true", "inputs": [name]} for name in ("big", "./big", "big > other")]
    for expected in ({"reading inputs": 100_000, "uploading": 100_000}, {"reading inputs": 100_000}):
        moved = {}
        client.submit(units, progress=lambda what, done, _, moved=moved: moved.update({what: done}))
        assert moved == expected


def test_small_files_beyond_the_inline_total_are_uploaded(monkeypatch):
    monkeypatch.setattr(inputs, "_INLINE_BYTES", 5)
    write({"d/a": b"one", "d/b": b"one", "d/c": b"two"})
    found = inputs.local_inputs([{"inputs": ["d"]}])
    assert ["data" in file for file in found.manifest["d"]] == [True, False, False]
    assert list(found.to_upload.values()) == [(Path("d/c"), 3)]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("in{{index}}", "'in1' does not exist"),
        ("*.none", "matches nothing"),
        ("pipe", "neither a file nor a folder"),
        ("loop", "links to a folder above it"),
        ("dangling", "cannot read the input 'dangling'"),
    ],
)
def test_a_bad_input_is_refused_before_a_service_is_looked_for(source, words):
    write({"in0": bytes(100_000), "loop/x": b""})
    os.mkfifo("pipe")
    Path("loop/up").symlink_to(".")
    Path("dangling").symlink_to("nowhere")
    with Client() as client, pytest.raises(Invalid, match=f"unit 'u': .*{words}"):
        client.submit({"name": "u", "array": "0-1", "command": "true", "inputs": [source]})


def test_clashing_inputs_are_refused_and_clashing_outputs_stay_apart(client):
    write({"a/x": b"1", "b/x": b"2"})
    with pytest.raises(Invalid, match="'a/x' and 'b/x'"):
        client.submit({"command": "true", "inputs": ["a/x", "b/x"]})
    unit = {"name": "u", "array": "0-1", "command": "echo {{index}} | tee out > own{{index}}"}
    handle = finished(client, unit | {"outputs": ["out", "own{{index}}"]})
    handle.fetch("got")
    assert tree("got") == {"u.0/out": b"0\n", "u.1/out": b"1\n", "own0": b"0\n", "own1": b"1\n"}
    assert handle.output("out", "u.1") == b"1\n"


def test_no_name_leads_out_of_the_fetch_folder_or_onto_another_file():
    def places(*files):
        return list(places_of([{"unit": unit, "path": path} for unit, path in files]))

    assert places(("../a", "out"), ("/b", "out")) == ["..%2Fa/out", "%2Fb/out"]
    assert places(("a", "x"), ("b", "x/y")) == ["a/x", "x/y"]
    assert places(("a", "out"), ("b", "out"), ("c", "a/out")) == ["a/out", "b/out", "c/a/out"]
    with pytest.raises(Invalid, match="leaves"):
        places(("a", "../out"))


@pytest.mark.parametrize("link", ["got/d", "got/d/x"])
def test_a_link_that_leaves_the_fetch_folder_is_refused(client, link):
    write({"outside/x": b"mine"})
    Path(link).parent.mkdir(parents=True)
    Path(link).symlink_to(Path(link.replace("got/d", "outside")).absolute())
    handle = finished(client, {"command": "mkdir d; echo new > d/x", "outputs": ["d"]})
    with pytest.raises(Invalid, match="leaves the fetch folder"):
        handle.fetch("got", force=True)
    assert tree("outside") == {"x": b"mine"}


def test_fetch_overwrites_a_different_file_only_when_told(cluster):
    write({"tool": os.urandom(50_000)})
    Path("tool").chmod(0o755)
    staging = ["--input", "tool", "--output", "a b", "--output", "note"]
    command = "cp tool 'a b'; echo new > note"
    id = output(cluster, "submit", *staging, "--shell", "--wait", "--", command).split()[0]
    write({"note": b"old\n"})
    assert "'note'" in output(cluster, "fetch", id, status=1)
    assert set(tree(".")) == {"tool", "note"}
    assert Path("note").read_text() == "old\n"
    assert "Fetched 2 files" in output(cluster, "fetch", id, "--force")
    assert Path("a b").read_bytes() == Path("tool").read_bytes()
    assert os.access("a b", os.X_OK)
    assert [file["written"] for file in json.loads(output(cluster, "fetch", id, "--json"))["outputs"]] == [
        False
    ] * 2


def test_small_files_come_only_from_the_callers_own_workload(cluster, client):
    handle = finished(client, {"command": "echo secret > out", "outputs": ["out"]})
    other = finished(client, {"command": "true"})
    body = {"hashes": [hash := handle.outputs()[0]["hash"]]}
    assert cluster.http.post(f"{handle.scope.path}/files", json=body).json() == {
        "data": {hash: "c2VjcmV0Cg=="}
    }
    assert cluster.http.post(f"{other.scope.path}/files", json=body).json() == {"data": {}}
    stranger = cluster.as_role("user", "stranger")
    assert stranger.http.post(f"{handle.scope.path}/files", json=body).status_code == 403


async def test_added_units_stage_files_with_asyncio(cluster):
    write({"big": (big := os.urandom(50_000))})
    async with AsyncClient(home=cluster.home) as client:
        first = await client.submit({"name": "a", "command": "echo a > x", "outputs": ["x"]}, open=True)
        second = await first.add({"command": "cat x big > y", "inputs": ["a:x", "big"], "outputs": ["y"]})
        await second.wait(60, check=True)
        await second.fetch("got")
        assert tree("got") == {"y": b"a\n" + big}
        write({"got/y": b"edited"})
        with pytest.raises(Conflict):
            await second.fetch("got")
        await first.close()


def test_an_input_whose_name_is_not_utf8_is_named(client):
    write({os.fsdecode(b"d/caf\xe9"): b""})
    with pytest.raises(Invalid, match=r"unit '0': the name of the input 'd/caf.*' is not UTF-8"):
        client.submit({"command": "true", "inputs": ["d"]})
