"""Finds the manual's pages, and the code in them."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/*/README.md"))]

_FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    language: str
    code: str


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks(page):
    return [Block(*found) for found in _FENCED.findall(page.read_text())]


def prose(page):
    return _FENCED.sub("", page.read_text())


def code_lines(page):
    """Of fenced and indented blocks, and between backticks."""
    text = prose(page)
    fenced = [line for block in blocks(page) for line in block.code.replace("\\\n", " ").splitlines()]
    return [
        *fenced,
        *re.findall(r"^ {4}(.*)", text.replace("\\\n", ""), re.MULTILINE),
        *re.findall(r"`([^`]+)`", text),
    ]
