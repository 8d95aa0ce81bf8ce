"""Submitting and listing workloads, and the scope that says which units a handle stands for."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, Self, TypedDict

from pilotage.protocol.files import OutputFile
from pilotage.protocol.problems import Invalid
from pilotage.protocol.text import quoted
from pilotage.protocol.units import Submitted, WorkloadPage, WorkloadState
from pilotage.sdk.calls import OnProgress, Request, Steps, blocking, call, fetch, given, listed
from pilotage.sdk.locator import Locator
from pilotage.sdk.routing import persist

Unit = Mapping[str, Any]
Work = Unit | Iterable[Unit]  # a workload, one unit, or several

_ABOUT_FOLDERS = frozenset({"cwd", "inputs", "outputs", "checkpoint"})
_SUBMIT_SECONDS = 600.0  # for the largest workload


class AddOptions(TypedDict, total=False):
    key: str  # the Idempotency-Key. Default: a new one
    sandbox: bool  # if true, units without `cwd` run in private folders, and not in the current one
    progress: OnProgress | None  # of local inputs


class SubmitOptions(AddOptions, total=False):
    name: str
    open: bool
    max_failures: int
    scheduler: str
    binding: Literal["early", "late"]
    pilots: list[int]


class FetchOptions(TypedDict, total=False):
    force: bool  # overwrite files that differ
    replace: Mapping[str, str]  # overwrite these absolute paths while they have these hashes
    by_unit: bool  # a folder for each unit, even where no paths clash
    progress: OnProgress | None


class Fetched(OutputFile):
    """`to` is where the file is now. It was not `written` if it was there already."""

    to: str
    written: bool


@dataclass(frozen=True)
class Scope:
    """Some units of a workload: by name, or as a submit numbered them. With neither, all."""

    id: int
    names: list[str] | None = None
    numbers: range | None = None

    @classmethod
    def named(cls, id: int, names: str | Iterable[str] | None) -> Self:
        return cls(id, None if names is None else listed(names))

    @property
    def path(self) -> str:
        return f"/v1/workloads/{self.id:d}"

    @property
    def is_whole(self) -> bool:
        return self.names is None and self.numbers is None

    @property
    def selection(self) -> dict[str, object]:
        """For a body or a query. A query cannot hold an empty list, so none is the empty idset."""
        if self.numbers:
            return {"numbers": f"{self.numbers[0]}-{self.numbers[-1]}"}
        if self.names:
            return {"units": self.names}
        return {} if self.is_whole else {"numbers": ""}


class WorkloadCalls:
    @call
    def workloads(
        self,
        *,
        state: WorkloadState | None = None,
        name: str | None = None,
        limit: int | None = None,
        after: int | None = None,
    ) -> Steps[WorkloadPage]:
        """One page of workloads, newest first. Pass its `next` as `after` for older ones."""
        return fetch(Request("GET", "/v1/workloads", given(state=state, name=name, limit=limit, after=after)))


def submission(
    work: Work, options: AddOptions, locator: Locator, patience: float, to: Scope | None = None
) -> Steps[Scope]:
    """Makes a workload, or adds to one. The key lets it be sent again when its outcome is unknown."""
    key, sandbox = options.get("key") or os.urandom(16).hex(), options.get("sandbox", False)
    body = _document(work)
    body.update((name, value) for name, value in options.items() if name not in AddOptions.__annotations__)
    if not (key.isascii() and key.isprintable() and key == key.strip()):
        raise Invalid(f"the key {quoted(key)} must be printable ASCII, with no space at either end")
    if isinstance(body.get("units"), list | tuple | Iterator):  # the service refuses anything else
        body["units"] = _with_folders(body["units"], sandbox)
        if "files" not in body and any(
            isinstance(u, dict | Mapping) and "inputs" in u for u in body["units"]
        ):
            from pilotage.sdk.inputs import local_inputs, upload  # most submissions can spare the import

            inputs = yield from blocking(partial(local_inputs, body["units"], options.get("progress")))
            yield from upload(inputs, locator, patience, options.get("progress"))
            body["files"] = inputs.manifest
    path = f"{to.path}/units" if to else "/v1/workloads"
    request = Request(
        "POST", path, body=body, headers={"Idempotency-Key": key}, extra_seconds=_SUBMIT_SECONDS
    )
    reply: Submitted = (yield from persist(lambda: request, time.monotonic() + patience)).json()
    return Scope(reply["id"], numbers=range(reply["first"], reply["first"] + reply["units"]))


def _document(work: Work) -> dict[str, Any]:
    if isinstance(work, Mapping):
        return {"units": [work]} if "command" in work else dict(work)
    if isinstance(work, str | bytes | os.PathLike):
        raise TypeError(f"give a workload or units, not {quoted(work)}; pilotage.formats.read() reads a file")
    return {"units": iter(work)}


def _with_folders(units: Iterable[Any], sandbox: bool) -> list[Any]:
    """Copies of the units, with `cwd` as seen from the current folder."""

    @cache
    def absolute(folder: str | os.PathLike[str]) -> str:
        if os.fspath(folder).startswith("{{site."):  # the site's value may be absolute
            return os.fspath(folder)
        return str(Path(os.path.expanduser(folder)).absolute())  # noqa: PTH111

    def placed(unit: Any) -> Any:
        if not sandbox and type(unit) is dict and _ABOUT_FOLDERS.isdisjoint(unit):  # most are
            return {**unit, "cwd": absolute(".")}
        if not isinstance(unit, dict | Mapping):
            return unit
        stages_files = unit.get("inputs") or unit.get("outputs") or unit.get("checkpoint")
        folder = unit.get("cwd", None if sandbox or stages_files else ".")
        is_path = folder and isinstance(folder, str | os.PathLike)
        return {**unit, "cwd": absolute(folder)} if is_path else unit

    return list(map(placed, units))
