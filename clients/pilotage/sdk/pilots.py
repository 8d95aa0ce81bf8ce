"""Calls about pilots and sites."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from pilotage.protocol.problems import Invalid
from pilotage.sdk.calls import Request, Steps, call, fetch, given, segment

if TYPE_CHECKING:
    from pilotage.protocol.pilots import JobStatus, Launch, PilotInfo, PilotState, SiteInfo


def site_path(name: str) -> str:
    if not name:
        raise Invalid("the site's name is empty")
    return f"/v1/sites/{segment(name)}"


def _pilot_path(id: int) -> str:
    return f"/v1/pilots/{segment(str(id))}"


class PilotCalls:
    @call
    def start_pilot(
        self,
        site: str,
        *,
        nodes: int | None = None,
        cores: int | None = None,
        gpus: int | None = None,
        walltime: float | str | None = None,
        queue: str | None = None,
        account: str | None = None,
        idle_timeout: float | str | None = None,
    ) -> "Steps[PilotInfo]":
        """Request a pilot. `cores` and `gpus` are for each node. What is left out comes from the site."""
        size = given(nodes=nodes, cores=cores, gpus=gpus, walltime=walltime)
        body = given(site=site, **size, queue=queue, account=account, idle_timeout=idle_timeout)
        return fetch(Request("POST", "/v1/pilots", body=body, repeatable=False))

    @call
    def pilot(self, id: int) -> "Steps[PilotInfo]":
        return fetch(Request("GET", _pilot_path(id)))

    @call
    def pilots(
        self, *, site: str | None = None, state: "PilotState | None" = None
    ) -> "Steps[list[PilotInfo]]":
        """Newest first, ended ones included."""
        pilots: list[PilotInfo] = []
        after = None
        while True:
            query = {"site": site, "state": state, "after": after}
            page = yield from fetch(Request("GET", "/v1/pilots", query))
            pilots += page["pilots"]
            if (after := page["next"]) is None:
                return pilots

    @call
    def cancel_pilot(self, id: int) -> "Steps[PilotInfo]":
        """End a pilot. Its running units are lost, and run again elsewhere."""
        return fetch(Request("POST", f"{_pilot_path(id)}/cancel"))

    @call
    def sites(self) -> "Steps[list[SiteInfo]]":
        """Every site that has ever connected."""
        sites: list[SiteInfo] = (yield from fetch(Request("GET", "/v1/sites")))["sites"]
        return sites

    @call
    def resume_site(self, name: str) -> "Steps[SiteInfo]":
        """End the pause that follows three failed starts."""
        return fetch(Request("POST", f"{site_path(name)}/resume"))

    @call
    def register_site(self, name: str, description: Mapping[str, object]) -> "Steps[SiteInfo]":
        """For a site: say what it offers, before it reads its duties."""
        return fetch(Request("PUT", site_path(name), body=description))

    @call
    def record_launch(self, id: int, job_name: str) -> "Steps[Launch]":
        """For a site: record that it is about to submit the pilot's job, and get its agents' token."""
        return fetch(Request("POST", f"{_pilot_path(id)}/launch", {"job_name": job_name}))

    @call
    def report_job(self, id: int, job_name: str, status: "JobStatus") -> "Steps[PilotInfo]":
        """For a site: say what is known of the pilot's job."""
        return fetch(Request("POST", f"{_pilot_path(id)}/job", {"job_name": job_name}, body=status))
