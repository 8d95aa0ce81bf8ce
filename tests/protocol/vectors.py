"""What flux-core 0.88 made of the inputs in tests/vectors/."""

import json
from pathlib import Path


def cases(file, op):
    document = json.loads((Path(__file__).parents[1] / "vectors" / f"{file}.json").read_text())
    found = [case for case in document["cases"] if case["op"] == op]
    assert found
    return found


def label(case):
    return ascii(case.get("name") or case.get("input"))[:40]
