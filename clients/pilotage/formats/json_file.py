"""JSON. Its parser keeps no lines, but JSON is also YAML, whose parser does."""

import json
from collections import Counter
from typing import Any

from pilotage.formats import yaml_file
from pilotage.formats.errors import Malformed, Place, near
from pilotage.protocol.text import quoted


def parse(text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_duplicates)
    except json.JSONDecodeError as error:
        where = near(text, error.lineno, error.colno)
        raise Malformed(f"not valid JSON: {error.msg}{where}", error.lineno) from None
    except Malformed as duplicate:
        try:
            yaml_file.parse(text)
        except yaml_file.DuplicateKey as located:
            raise located from None
        except Malformed:
            pass
        raise duplicate


def lines(text: str) -> dict[Place, int]:
    return yaml_file.lines(text)


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise Malformed(f"duplicate key {quoted(Counter(key for key, _ in pairs).most_common(1)[0][0])}")
    return mapping
