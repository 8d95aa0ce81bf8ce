"""Bodies of requests about sites and pilots."""

from typing import Annotated, Literal

from pydantic import Field

from pilotage.protocol import limits
from pilotage.protocol.requests import Body, Name
from pilotage.protocol.workload import Seconds, Text

SiteName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_.-]*$", max_length=64)]
ValueName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$", max_length=64)]


class Shape(Body):
    """What is left out comes from the site's defaults."""

    nodes: int | None = Field(None, ge=1, le=limits.MAX_NODES)
    cores: int | None = Field(None, ge=1, le=limits.MAX_DEVICES, description="For each node.")
    gpus: int | None = Field(None, ge=0, le=limits.MAX_DEVICES, description="For each node.")
    walltime: Seconds | None = None
    queue: Name | None = None
    account: Name | None = None
    idle_timeout: Seconds | None = Field(
        None, description="End the pilot once it has had no unit for this long."
    )


class RequestPilot(Shape):
    site: str


class RegisterSite(Body):
    launcher: Name
    values: dict[ValueName, Text] = Field({}, max_length=1000, description="For `{{site.NAME}}`.")
    defaults: Shape = Field(default_factory=Shape.model_construct)
    max_pilots: int | None = Field(
        None, ge=1, le=100_000, description="Start up to this many for ready units."
    )
    revision: Text = Field("", max_length=255, description="A digest of the config. A new one ends a pause.")


class ReportJob(Body):
    state: Literal["submitted", "unknown", "gone"]
    job: Name | None = None
    reason: str | None = None
    stderr: str | None = None
