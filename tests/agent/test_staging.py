"""Files in and out of sandboxes, with a real agent."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.agent.files import outputs, sha256, uploaded
from tests.rig.manifests import inline
from tests.rig.service import PILOTAGE
from tests.rig.wait import until
from tests.rig.workloads import submit, unit

# Gives the rest of a command a file system of 1 MiB on the folder that follows.
SMALL_DISK = ["unshare", "-rm", "sh", "-ec", 'mount -t tmpfs -o size=1m none "$0"; exec "$@"']


def blob_of(service, data):
    return next(service.home.glob(f"*/{sha256(data)[:2]}/{sha256(data)}"))


def sandbox_of(work, name):
    """For a unit that runs `pwd`."""
    return Path(work.output(name).decode().strip())


@pytest.mark.parametrize("size", [10, 3 * 2**20])
def test_each_unit_gets_a_copy_of_its_own(cluster, size):
    data, tool = os.urandom(size), b"#!/bin/sh\ncp in/data out; echo edit >> in/data; pwd\n"
    files = {"data": [uploaded(cluster, data)], "tool": [uploaded(cluster, tool, executable=True)]}
    keys = {"array": "1-12", "inputs": ["data > in/data", "tool"], "outputs": ["out", "tool"]}
    work = submit(cluster, unit("u", ["./tool"], **keys), files=files)
    assert work.wait()["ok"], work.units()
    for name in work.units():
        assert outputs(work, name) == {"out": data, "tool": tool}
        assert not sandbox_of(work, name).exists()
    listed = cluster.get(f"{work.path}/outputs", units="u.1")["outputs"]
    assert [file["path"] for file in listed if file.get("executable")] == ["tool"]


def test_many_small_inputs_arrive_whether_they_were_sent_inline_or_uploaded(cluster):
    contents = {f"f{number:03}": os.urandom(20) for number in range(250)}
    manifest = [inline(data, name) for name, data in contents.items() if name != "f007"]
    manifest.append(uploaded(cluster, contents["f007"], "f007"))
    work = submit(cluster, unit("u", "cat in/*", inputs=["in"]), files={"in": manifest})
    assert work.wait()["ok"], work.units()
    assert work.output("u") == b"".join(contents.values())


def test_outputs_are_files_folders_and_globs_under_their_targets(cluster):
    command = "mkdir -p d/e none; echo 1 > d/e/f; echo 2 > a.log; echo 3 > 'b $c.log'; ln -s a.log link; pwd"
    declared = ["d", "d > copy", "*.log > logs", "d/*/f", "a.log > into/", "link", "none"]
    work = submit(cluster, unit("u", command, outputs=declared), unit("v", "touch x y; pwd", outputs=["x"]))
    assert work.wait()["ok"], work.units()
    assert outputs(work, "u") == {
        **dict.fromkeys(["d/e/f", "copy/e/f"], b"1\n"),
        **dict.fromkeys(["logs/a.log", "into/a.log", "link"], b"2\n"),
        "logs/b $c.log": b"3\n",
        "none": b"",
    }
    assert not sandbox_of(work, "u").exists()
    assert (sandbox_of(work, "v") / "y").exists()


def test_small_files_past_the_size_of_a_result_are_uploaded(cluster):
    command = "mkdir d; head -c 640000 /dev/urandom | tee all | split -b 16000 - d/"
    work = submit(
        cluster,
        unit("u", command, outputs=["d", "all"]),
        unit("v", "cat d/* | cmp - all", inputs=["u:d", "u:all"]),
    )
    assert work.wait()["ok"], work.units()


def test_a_missing_output_fails_and_a_failed_units_log_is_kept(cluster):
    """Scenario 31."""
    declared = ["result", "log"]
    work = submit(
        cluster,
        unit("u", "touch log", outputs=declared),
        unit("v", "echo why > log; exit 3", outputs=declared),
    )
    assert work.wait()["counts"] == {"failed": 2}
    assert work.each("reason") == {"u": "the output 'result' is missing", "v": "exit code 3"}
    assert outputs(work, "v") == {"log": b"why\n"}


def test_an_output_that_cannot_be_stored_names_its_cause(cluster, tmp_path):
    (tmp_path / "private").write_text("private")
    cases = [
        (f"ln -s {tmp_path}/private out", "out", "'out' leaves the sandbox"),
        (f"ln -s {tmp_path} d", "d/priv*", "'d/private' leaves the sandbox"),
        (f"mkdir d; ln -s {tmp_path} d/e", "d", "'d/e' leaves the sandbox"),
        ("mkfifo out", "out", "neither a file nor a folder"),
        ("touch \"$(printf 'a\\377')\"", "a*", "not UTF-8"),
        ("true", "*.log", "'*.log' is missing"),
    ]
    work = submit(cluster, *[unit(f"u{n}", case[0], outputs=[case[1]]) for n, case in enumerate(cases)])
    assert work.wait()["counts"] == {"failed": len(cases)}
    for case, reason in zip(cases, work.each("reason").values(), strict=True):
        assert case[2] in reason
    assert cluster.get(f"{work.path}/outputs")["outputs"] == []


def test_nothing_in_a_units_own_folder_is_overwritten_or_removed(cluster, tmp_path, tmp_path_factory):
    (tmp_path / "same").write_text("new")
    (tmp_path / "other").write_text("old")
    (tmp_path / "link").symlink_to(tmp_path_factory.mktemp("elsewhere"))
    targets = {"a": "same", "b": "sub/fresh", "c": "other", "d": "link/x"}
    units = [unit(n, cwd=str(tmp_path), inputs=[f"in > {to}"], outputs=[to]) for n, to in targets.items()]
    work = submit(cluster, *units, files={"in": [uploaded(cluster, b"new")]})
    assert work.wait()["counts"] == {"done": 2, "failed": 2}
    assert "would overwrite a different" in work.unit("c")["reason"]
    assert "through a link" in work.unit("d")["reason"]
    assert [(tmp_path / path).read_text() for path in ("same", "sub/fresh", "other")] == ["new", "new", "old"]


def test_a_file_crosses_once_until_it_is_the_least_recently_used(service):
    service.start_agents("n", args=["--cache-size", "1M"])
    contents = {name: os.urandom(400_000) for name in "abc"} | {"huge": os.urandom(2**21)}
    files = {name: [uploaded(service, data)] for name, data in contents.items()}

    def cached_after(name):
        assert submit(service, unit("u", inputs=[name]), files={name: files[name]}).wait()["ok"]
        hashes = {path.name for path in service.home.glob("agents/*/cache/*")}
        return "".join(name for name, data in contents.items() if sha256(data) in hashes)

    assert [cached_after("a"), cached_after("b")] == ["a", "ab"]
    blob_of(service, contents["a"]).unlink()
    assert [cached_after("a"), cached_after("c"), cached_after("huge")] == ["ab", "ac", ""]


def test_a_damaged_input_fails_its_unit(cluster):
    files = {"in": [uploaded(cluster, data := os.urandom(10**5))]}
    blob_of(cluster, data).write_bytes(data[::-1])
    work = submit(cluster, unit("u", inputs=["in"]), files=files)
    assert work.wait()["counts"] == {"failed": 1}
    assert "cannot fetch the input 'in': what arrived has the SHA-256" in work.unit("u")["reason"]


def test_a_full_disk_empties_the_cache_and_then_fails_with_that_reason(service):
    (folder := service.home / "agents").mkdir()
    if not shutil.which("unshare") or subprocess.run([*SMALL_DISK, folder, "true"]).returncode:
        pytest.skip("cannot make a mount namespace")

    def reason_for(size):
        work = submit(service, unit("u", inputs=["in"]), files={"in": [uploaded(service, os.urandom(size))]})
        work.wait()
        return work.unit("u")["reason"]

    with subprocess.Popen([*SMALL_DISK, folder, PILOTAGE, "agent", "--cores", "1"], env=service.env) as agent:
        try:
            assert [reason_for(400_000) for _ in range(3)] == [None] * 3
            assert "No space left on device" in reason_for(700_000)  # in the sandbox
            assert "No space left on device" in reason_for(2_000_000)  # in the cache
            assert reason_for(400_000) is None
        finally:
            agent.terminate()


@pytest.fixture
def stalled(service):
    """A unit that may not be rerun, on the only core, whose input the service cannot read yet."""
    service.start_agents("n", cores=1)
    files = {"in": [uploaded(service, data := os.urandom(10**5))]}
    blob = blob_of(service, data)
    blob.unlink()
    os.mkfifo(blob)
    work = submit(service, unit("u", "wc -c < in", inputs=["in"], rerun=False), files=files)
    work.wait(state="staging_in")
    return work, lambda: (blob.unlink(), blob.write_bytes(data))


def test_a_transfer_holds_no_core_and_can_be_recalled_and_canceled(service, stalled):
    work, _ = stalled
    assert submit(service, unit("v")).wait()["ok"]
    service.do("drain", "n")
    until(lambda: service.nodes()["n"]["state"] == "drained", "the drain")
    assert (work.unit("u")["state"], work.unit("u")["attempts"]) == ("ready", 0)
    service.do("undrain", "n")
    work.wait(state="staging_in")
    work.do("cancel")
    assert work.wait()["counts"] == {"canceled": 1}


def test_a_transfer_outlasts_a_restart_of_the_service(service, stalled):
    work, mend = stalled
    service.kill()
    mend()
    service.start()
    assert work.wait()["ok"], work.unit("u")
    assert int(work.output("u")) == 10**5


def test_staging_out_holds_no_core_and_can_be_canceled(service):
    service.start_agents("n", cores=1)
    work = submit(service, unit("u", "pwd; truncate -s 900G out", outputs=["out"]))  # a hole, slow to hash
    work.wait(state="staging_out")
    assert submit(service, unit("v")).wait()["ok"]
    work.do("cancel")
    assert work.wait()["counts"] == {"canceled": 1}
    until(lambda: not sandbox_of(work, "u").exists(), "the sandbox to go")


def test_outputs_that_share_a_target_stay_in_the_sandbox(cluster):
    command = "mkdir a b; echo 1 > a/result; echo 2 > b/result; pwd"
    work = submit(cluster, unit("u", command, outputs=["*/result > all"]))
    assert not work.wait()["ok"]
    sandbox = sandbox_of(work, "u")
    assert (sandbox / "b/result").read_text() == "2\n"
    assert f"stay in {sandbox}" in work.units()["u"]["reason"]
