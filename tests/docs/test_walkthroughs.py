"""Follows pages from top to bottom, as a reader would.

A block that starts with a file's name in a comment is saved. Other `sh` and `python` blocks are run, and
so are the `$` lines of `console` blocks, whose other lines must then be among those printed.
"""

import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.docs.pages import ROOT, blocks
from tests.rig.service import PILOTAGE, Service
from tests.rig.wait import until

# These need no agent, or start their own.
ALONE = ["README.md", "docs/admin.md", "docs/pilots.md", "docs/matchmaking.md", "docs/formats.md"]
ALONE += ["docs/simulate.md"]
WITH_AN_AGENT = ["docs/running.md", "docs/sdk.md", "docs/staging.md", "docs/schedulers.md"]

# The reader's own programs and data.
OWN_FILES = {
    "prepare.sh": "#!/bin/sh\n",
    "simulate": "#!/bin/sh\n",
    "analyse.sh": "#!/bin/sh\n",
    "data.csv": "b\na\n",
}


class Reader:
    def __init__(self, service: Service, folder: Path):
        self._service, self._folder = service, folder
        self.background = ExitStack()
        service.env["PATH"] = f"{PILOTAGE.parent}:{service.env['PATH']}"
        folder.mkdir()
        (folder / "examples").symlink_to(ROOT / "examples")
        for name, text in OWN_FILES.items():
            (folder / name).write_text(text)
            (folder / name).chmod(0o755)

    def follow(self, language, code):
        code = code.replace("\\\n", "")
        if name := re.match(r"# ([\w-]+\.\w+)\n", code):
            (self._folder / name[1]).write_text(code)
        elif language == "python" and "client.acquire()" in code:  # it never ends
            self._first_line_of(code)
        elif language == "python":
            self._run(sys.executable, "-c", code)
        elif language == "sh":
            for line in code.splitlines():
                self._type(line)
        elif language == "console":
            for line, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", code, re.MULTILINE):
                printed = [line.split() for line in self._type(line).splitlines()]
                assert [line for line in shown.splitlines() if line and line.split() not in printed] == [], (
                    printed
                )

    def _type(self, line):
        command = line.partition("  #")[0].strip()
        if not command.endswith("&"):
            return self._run("bash", "-c", command, status=int("exits 1" in line))
        before = self._joined()
        process = subprocess.Popen(shlex.split(command)[:-1], cwd=self._folder, env=self._service.env)
        self.background.enter_context(process)
        self.background.callback(process.terminate)
        if "scheduler" not in command:
            until(lambda: self._joined() > before, command, timeout=60)
        return ""

    def _joined(self):
        online = [node for node in self._service.nodes().values() if node["online"]]
        return len(online) + len(self._service.get("/v1/sites")["sites"])

    def _run(self, *command, status=0):
        options = {"cwd": self._folder, "env": self._service.env, "text": True, "timeout": 120}
        result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
        assert result.returncode == status, f"{command[-1]}\n{result.stdout}"
        return result.stdout

    def _first_line_of(self, code):
        command = [sys.executable, "-uc", code]
        with subprocess.Popen(command, env=self._service.env, stdout=subprocess.PIPE) as process:
            line = process.stdout.readline()
            process.kill()
        assert line


@pytest.mark.parametrize("page", ALONE + WITH_AN_AGENT)
def test_a_reader_can_follow(page, service, tmp_path):
    if page in WITH_AN_AGENT:
        service.start_agents("node1", "node2", "node3", "node4", cores=4)
    reader = Reader(service, tmp_path / "reader")
    assert {block.language for block in blocks(ROOT / page)} & {"sh", "console", "python"}
    with reader.background:
        for block in blocks(ROOT / page):
            reader.follow(*block)
        until(lambda: not any(node["pilot"] for node in service.nodes().values()), "the page's pilots to end")
