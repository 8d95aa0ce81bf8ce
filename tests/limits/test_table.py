"""docs/limits.md says what the code does."""

import re
from pathlib import Path

from pilotage.classad import expression, syntax, values
from pilotage.protocol import limits
from pilotage_service.api import limits as api_limits

PAGE = Path(__file__).parents[2] / "docs" / "limits.md"
SIZES = {"KiB": 2**10, "MiB": 2**20, "TiB": 2**40}


def constants(module, pattern):
    return {name: value for name, value in vars(module).items() if re.fullmatch(pattern, name)}


def test_the_table_has_every_limit_with_its_value():
    rows = re.findall(r"^\|.+\| ([\d,]+) ?(\w*) \| `(\w+)` \|$", PAGE.read_text(), re.MULTILINE)
    documented = {name: int(number.replace(",", "")) * SIZES.get(unit, 1) for number, unit, name in rows}
    real = constants(limits, "[A-Z][A-Z_]+") | constants(api_limits, "[A-Z][A-Z_]+")
    for module in (expression, syntax, values):
        real |= constants(module, r"MAX_\w+")
    assert documented == real
