"""Fills in `{{index}}` and `{{site.NAME}}`, in one pass: what a value holds stays as it is."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from pilotage.protocol.files import SITE_VALUE
from pilotage.protocol.text import quoted
from pilotage.protocol.units import INDEX

if TYPE_CHECKING:
    from pilotage.protocol.workload import UnitSpec

_BLANK = re.compile(f"{re.escape(INDEX)}|{SITE_VALUE.pattern}")


class Filler:
    """Raises ValueError for a value that the site lacks."""

    def __init__(self, index: int | None, values: Mapping[str, str]) -> None:
        self._index, self._values = INDEX if index is None else str(index), values

    def text(self, text: str) -> str:
        return _BLANK.sub(self._value, text) if "{{" in text else text

    def spec(self, spec: "UnitSpec") -> "UnitSpec":
        """`outputs` and `checkpoint` are only checked: they are filled in once they are split at `>`."""
        filled, command = spec.copy(), spec["command"]
        filled["command"] = self.text(command) if isinstance(command, str) else list(map(self.text, command))
        if "env" in spec:
            filled["env"] = {name: self.text(value) for name, value in spec["env"].items()}
        if "forward_pipes" in spec:
            filled["forward_pipes"] = {name: self.text(to) for name, to in spec["forward_pipes"].items()}
        if "forward_files" in spec:
            filled["forward_files"] = {
                self.text(name): self.text(to) for name, to in spec["forward_files"].items()
            }
        for key in ("cwd", "stdin", "stdout", "stderr"):
            if key in spec:
                filled[key] = self.text(spec[key])
        for text in (*spec.get("outputs", ()), *spec.get("checkpoint", ())):
            self.text(text)
        return filled

    def _value(self, blank: re.Match[str]) -> str:
        if (name := blank[1]) is None:
            return self._index
        if name not in self._values:
            raise ValueError(f"it needs {blank[0]}, but its node has no site's value {quoted(name)}")
        return self._values[name]
