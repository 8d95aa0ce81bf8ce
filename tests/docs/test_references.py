"""Every command, option, link and workload that the manual names exists."""

import re

import pytest
import typer

from pilotage import formats
from pilotage.cli.app import app
from tests.docs.pages import PAGES, ROOT, blocks, code_lines, name_of, prose

each_page = pytest.mark.parametrize("page", PAGES, ids=name_of)
CLI = typer.main.get_command(app)
_CALL = re.compile(r"""(?:^\s*|\$ |\$\(|&& |\| |/bin/|')pilotage ((?:(?! -- | && | \| |  #)[^;)>])*)""")


def unknown_parts(call):
    command, words = CLI, call.split()
    while words and hasattr(command, "commands") and re.fullmatch("[a-z]+", words[0]):
        word = words.pop(0)
        if not (command := command.get_command(command.context_class(command), word)):
            return [word]
    if command.context_settings.get("ignore_unknown_options"):
        return []
    known = {"--help", *(name for option in command.params for name in option.opts + option.secondary_opts)}
    return [option for option in re.findall(r"(?<![\w=-])--[a-z-]+", call) if option not in known]


def test_a_wrong_command_or_option_would_be_noticed():
    assert unknown_parts("drian n1") == ["drian"]
    assert unknown_parts("token create ann --rol user") == ["--rol"]


@each_page
def test_commands_and_their_options_exist(page):
    calls = [call for line in code_lines(page) for call in _CALL.findall(line)]
    assert {call: parts for call in calls if (parts := unknown_parts(call))} == {}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


@each_page
def test_workloads_can_be_read(page, tmp_path):
    for language, code in blocks(page):
        if language == "yaml" and re.search(r"^units:", code, re.MULTILINE):
            (tmp_path / "workload.yaml").write_text(code)
            assert formats.read(tmp_path / "workload.yaml")["units"]
