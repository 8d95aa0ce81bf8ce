"""`forward_pipes` and `forward_files`, with real agents."""

import fcntl
from itertools import groupby

from pilotage.protocol.limits import MAX_FORWARDED_FILE
from tests.rig.wait import until
from tests.rig.workloads import submit, unit


def reasons(service, work):
    return {u["name"]: u["reason"] for u in service.get(f"/v1/workloads/{work.id}/units")["units"]}


def test_pieces_from_several_agents_arrive_whole(service, tmp_path):
    service.start_agents("a", "b", cores=2)
    lines = "yes {{index}} | head -n 600000 >&$OUT; echo {{index}} > part{{index}}"
    forwards = {"forward_pipes": {"OUT": "new/all"}, "forward_files": {"part{{index}}": "./new/parts"}}
    work = submit(service, unit("u", lines, array="0-7", cwd=str(tmp_path), **forwards))
    assert work.wait()["ok"]
    pieces = [(key, len(list(run))) for key, run in groupby((tmp_path / "new/all").read_text().split())]
    assert sorted(pieces) == [(str(index), 600_000) for index in range(8)]
    assert sorted((tmp_path / "new/parts").read_text().split()) == list("01234567")
    assert not list(tmp_path.glob("part*"))


def test_only_an_attempt_that_succeeds_forwards_and_then_all_or_nothing(service, tmp_path):
    service.start_agents("n")

    def forwarding(name, command, pipes=None, files=None, **keys):
        pipes = {"OUT": "all", **(pipes or {})}
        command = f"echo {name} $PILOTAGE_ATTEMPT >&$OUT; {command}"
        return unit(name, command, cwd=str(tmp_path), forward_pipes=pipes, forward_files=files or {}, **keys)

    work = submit(
        service,
        forwarding("retried", "echo file >> a; [ $PILOTAGE_ATTEMPT = 2 ]", files={"a": "all"}, retries=1),
        forwarding("silent", "true", {"NONE": "none"}, {"absent": "none"}, after=["retried"]),
        forwarding("largest", f"truncate -s {MAX_FORWARDED_FILE} b", files={"b": "b.all"}, after=["silent"]),
        forwarding("large", f"truncate -s {MAX_FORWARDED_FILE + 1} c", files={"c": "all"}),
        forwarding("folder", "mkdir d", files={"d": "all"}),
        forwarding("nowhere", "echo >&$BAD", {"BAD": "."}),
        forwarding("full", "echo >&$BAD", {"BAD": "/dev/full"}),
    )
    work.wait()
    assert (tmp_path / "all").read_text() == "retried 2\nfile\nsilent 1\nlargest 1\n"
    assert (tmp_path / "b.all").stat().st_size == MAX_FORWARDED_FILE
    assert not any((tmp_path / name).exists() for name in ("a", "b", "c", "none"))
    assert {name: reason for name, reason in reasons(service, work).items() if reason} == {
        "large": "cannot forward 'c': it is larger than 1 MiB",
        "folder": "cannot forward 'd': it is not a file",
        "nowhere": f"cannot forward to '{tmp_path}': Is a directory",
        "full": "cannot forward to '/dev/full': No space left on device",
    }


def test_a_unit_is_not_done_while_another_writer_holds_its_destination(service, tmp_path):
    service.start_agents("n", cores=1)
    with (tmp_path / "all").open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        first = unit("u", "echo ours >&$OUT", forward_pipes={"OUT": held.name})
        work = submit(service, first, unit("next", "true"))
        assert work.wait("next")["ok"]  # on the core that it has left
        until(lambda: work.unit("u")["state"] == "staging_out", "the wait for the lock")
        held.write("theirs\n")
    assert work.wait()["ok"]
    assert (tmp_path / "all").read_text() == "theirs\nours\n"
