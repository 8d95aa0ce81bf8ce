import json
import os
import pty
import subprocess

from tests.clients.commands import output


def test_a_command_is_submitted_awaited_read_and_deleted(cluster):
    id = output(cluster, "submit", "--array", "1-2", "--env", "A=b=c", "--shell", "--", "echo {{index}} $A")
    id = id.strip()
    assert output(cluster, "wait", id) == "2 done\n"
    assert output(cluster, "logs", "echo") == "==> echo.1 <==\n1 b=c\n==> echo.2 <==\n2 b=c\n"
    assert output(cluster, "logs", "-f", id, "echo.2") == "2 b=c\n"
    assert json.loads(output(cluster, "status", id, "--json"))["counts"] == {"done": 2}
    output(cluster, "delete", id)
    assert f"no workload {id}" in output(cluster, "status", id, status=1)


def test_a_failure_shows_its_cause_as_text_in_a_pipe_and_on_a_terminal(cluster):
    command = ["submit", "--wait", "--name", "red", "--", "sh", "-c", r"printf '\033]0;oh\n' >&2; exit 3"]
    said = output(cluster, *command, status=1)
    assert "code 3" in said
    assert r"| \x1b]0;oh" in said
    ours, theirs = pty.openpty()
    cluster.cli("logs", "--stderr", "red", capture_output=False, stdout=theirs, stderr=subprocess.DEVNULL)
    assert os.read(ours, 100) == b"\\x1b]0;oh\r\n"
    os.close(ours)
    os.close(theirs)


def test_a_wait_says_why_and_times_out(cluster):
    id = output(cluster, "submit", "--cores", "99", "--", "true").strip()
    assert "no node is big enough" in output(cluster, "wait", id, "--timeout", "0.1", status=124)
    assert "the most that any node has: 4 cores" in output(cluster, "explain", id)
    assert output(cluster, "wait", id, "--state", "ready") == "1 ready\n"
    assert output(cluster, "cancel", id) == "Canceled 1 unit\n"
    output(cluster, "wait", id, status=1)
    assert json.loads(output(cluster, "retry", id, "--json"))["units"] == 1


def test_what_the_service_finds_in_a_file_has_a_line_too(cluster, tmp_path):
    file = tmp_path / "w.yaml"
    file.write_text("units:\n- {name: a, command: x}\n- {name: b, command: x, after: [b]}")
    assert "w.yaml:3: unit 'b': a cycle" in output(cluster, "submit", file, status=2)
    assert "--cores is for a command" in output(cluster, "submit", file, "--cores", 2, status=2)


def test_words_that_cannot_be_a_path_get_a_message(cluster, tmp_path):
    (loop := tmp_path / "loop").symlink_to(loop)
    assert "put -- before a command" in output(cluster, "submit", "echo " + "x" * 300, status=2)
    assert "no workload named" in output(cluster, "status", loop, status=1)
    output(cluster, "status", "x" * 300 + ".json", status=1)
