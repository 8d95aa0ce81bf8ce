"""The evaluator against HTCondor's recorded answers."""

import json
import re
from pathlib import Path

import pytest

from pilotage.classad import ERROR, UNDEFINED, BadExpression, attribute, compiled

VECTORS = json.loads((Path(__file__).parents[1] / "vectors/classad.json").read_text())
ADS = {name: {k.lower(): attribute(text) for k, text in ad.items()} for name, ad in VECTORS["ads"].items()}
REFUSED = re.compile(
    r"allCompare|anyCompare|regexps|replaceAll|splitSlotName|splitUserName|noSuchFunction|^\["
)


def described(value):
    if value is UNDEFINED or value is ERROR:
        return {"type": value.value}
    kind = {bool: "bool", int: "int", float: "real", str: "string", tuple: "list"}[type(value)]
    return {"type": kind, "value": list(map(described, value)) if kind == "list" else value}


@pytest.mark.parametrize("case", VECTORS["cases"], ids=lambda case: case["expr"][:60])
def test_vector(case):
    if refused := REFUSED.search(case["expr"]):
        with pytest.raises(BadExpression, match="nested ads" if refused[0] == "[" else refused[0]):
            compiled(case["expr"])
    elif case["result"]["type"] == "parse_error":
        with pytest.raises(BadExpression, match="column"):
            compiled(case["expr"])
    else:
        assert (
            described(compiled(case["expr"]).evaluate(ADS[case["my"]], ADS[case["target"]])) == case["result"]
        )
