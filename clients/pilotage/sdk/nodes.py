"""Calls about nodes. `targets` is an idset or a hostlist."""

import math
import time
from collections.abc import Callable, Iterable
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

from pilotage.protocol.limits import MAX_PAGE
from pilotage.protocol.nodes import Changed, Emptied, HistoryPage, HoldPage, Node, NodeSummary, Undrained
from pilotage.protocol.problems import PilotageError
from pilotage.sdk.calls import Pause, Request, Steps, call, fetch, given, listed
from pilotage.sdk.pauses import POLL_SECONDS, pauses

if TYPE_CHECKING:
    from pilotage.protocol.resources import R

_INVENTORY_SECONDS = 120.0  # for a million nodes
_UPDATE_TRIES = 20


class NodeCalls:
    @call
    def inventory(self) -> Steps["R"]:
        """The declared nodes."""
        return fetch(Request("GET", "/v1/inventory"))

    @call
    def set_inventory(self, document: "R") -> Steps[Changed]:
        """Make these the declared nodes, in place of the present ones."""
        return _put_inventory(document, {})

    @call
    def update_inventory(self, change: Callable[["R"], "R"]) -> Steps[Changed]:
        """Store what `change` makes of the inventory. If another change comes between, it starts over."""
        between, tries = pauses(), 0
        while True:
            read = yield Request("GET", "/v1/inventory")
            try:
                return (yield from _put_inventory(change(read.json()), {"If-Match": read.headers["ETag"]}))
            except PilotageError as error:
                if error.status != HTTPStatus.PRECONDITION_FAILED or (tries := tries + 1) == _UPDATE_TRIES:
                    raise
            yield Pause(next(between))

    @call
    def nodes(self, targets: str | None = None) -> Steps[list[Node]]:
        """Each node, in order of rank."""
        nodes: list[Node] = (yield from _all_pages("/v1/nodes", targets))["nodes"]
        return nodes

    @call
    def node_summary(self, targets: str | None = None) -> Steps[NodeSummary]:
        """The nodes, grouped by state and reason."""
        return fetch(Request("GET", "/v1/nodes/summary", {"targets": targets}))

    @call
    def drain(
        self,
        targets: str,
        reason: str | None = None,
        *,
        holder: str | None = None,
        update: bool = False,
        at: float | None = None,
        until: float | None = None,
    ) -> Steps[Changed]:
        """Add the holder's hold, now or at a Unix time. A repeat keeps the first reason, unless `update`."""
        return _verb("drain", targets, reason=reason, holder=holder, update=update, at=at, until=until)

    @call
    def undrain(
        self, targets: str, *, holder: str | None = None, all: bool = False, windows: bool = False
    ) -> Steps[Undrained]:
        """Release the holder's hold, or with `all` everyone's. With `windows`, the planned ones."""
        return _verb("undrain", targets, holder=holder, all=all, windows=windows)

    @call
    def wait_drained(self, targets: str, timeout: float | None = None) -> Steps[Emptied]:
        """Wait until none of the targets is `draining`. On a timeout, `reached` is false."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while True:
            seconds = max(0.0, min(deadline - time.monotonic(), POLL_SECONDS))
            body = {"targets": targets, "timeout": seconds}
            reply: Emptied = yield from fetch(
                Request("POST", "/v1/nodes/wait", body=body, extra_seconds=seconds)
            )
            if reply["reached"] or seconds < POLL_SECONDS:
                return reply

    @call
    def exclude(self, targets: str, reason: str | None = None) -> Steps[Changed]:
        """Take nodes out of the set that counts for satisfiability."""
        return _verb("exclude", targets, reason=reason)

    @call
    def include(self, targets: str, reason: str | None = None) -> Steps[Changed]:
        """Put excluded nodes back. Their holds are kept."""
        return _verb("include", targets, reason=reason)

    @call
    def online(self, targets: str, *, busy: bool | None = None) -> Steps[Changed]:
        """Report nodes alive, and whether outside work runs there."""
        return _verb("online", targets, busy=busy)

    @call
    def offline(self, targets: str, *, busy: bool | None = None) -> Steps[Changed]:
        """Report nodes dead."""
        return _verb("offline", targets, busy=busy)

    @call
    def properties(
        self, targets: str, *, add: str | Iterable[str] = (), remove: str | Iterable[str] = ()
    ) -> Steps[Changed]:
        """Add and remove properties."""
        return _verb("properties", targets, add=listed(add), remove=listed(remove))

    @call
    def holds(self, targets: str | None = None) -> Steps[HoldPage]:
        """Every hold and exclusion, as one page."""
        return _all_pages("/v1/holds", targets)

    @call
    def history(
        self, targets: str | None = None, *, limit: int | None = None, after: int | None = None
    ) -> Steps[HistoryPage]:
        """One page of who did what, newest first. Pass its `next` as `after` for older entries."""
        return fetch(Request("GET", "/v1/history", {"targets": targets, "limit": limit, "after": after}))


def _put_inventory(document: "R", headers: dict[str, str]) -> Steps[Changed]:
    return fetch(
        Request("PUT", "/v1/inventory", body=document, headers=headers, extra_seconds=_INVENTORY_SECONDS)
    )


def _verb(verb: str, targets: str, **body: object) -> Steps[Any]:
    return fetch(Request("POST", f"/v1/nodes/{verb}", body={"targets": targets, **given(**body)}))


def _all_pages(path: str, targets: str | None) -> Steps[Any]:
    query = {"targets": targets, "limit": MAX_PAGE}
    whole = yield from fetch(Request("GET", path, query))
    while whole["next"] is not None:
        page = yield from fetch(Request("GET", path, {**query, "after": whole["next"]}))
        whole["next"] = page.pop("next")
        for key, items in page.items():
            whole[key] += items
    return whole
