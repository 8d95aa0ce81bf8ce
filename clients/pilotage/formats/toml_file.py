"""TOML, where each unit is a `[[units]]` table."""

import re
import tomllib
from typing import Any

from pilotage.formats.errors import Malformed, Place, near

_LONG_STRING = re.compile(r'"""(?:\\.|[^\\])*?"""|' r"'''.*?'''", re.DOTALL)
_UNIT = re.compile(r"\s*\[\[\s*units\s*\]\]")
_KEY = re.compile(r"\s*(?:\[\s*units\.)?([\w-]+)\s*[=.\]]")


def parse(text: str) -> Any:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        where = re.fullmatch(r"(.*) \(at line (\d+), column (\d+)\)", str(error), re.DOTALL)
        if not where:
            raise Malformed(f"not valid TOML: {error}") from None
        cause = where[1].replace("Cannot overwrite a value", "duplicate key")
        line, column = int(where[2]), int(where[3])
        raise Malformed(f"not valid TOML: {cause}{near(text, line, column)}", line) from None


def lines(text: str) -> dict[Place, int]:
    found: dict[Place, int] = {}
    table: Place = ()
    units = 0
    bare = _LONG_STRING.sub(lambda string: "\n" * string[0].count("\n"), text)
    for number, line in enumerate(bare.split("\n"), 1):
        if _UNIT.match(line):
            table, units = ("units", units), units + 1
            found[table] = number
        elif key := _KEY.match(line):
            found.setdefault((*table, key[1]), number)
    return found
