"""Bodies of requests about nodes and tokens. Clients that only send them need not import this."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from pilotage.protocol.limits import MAX_NAME_LENGTH, MAX_PROPERTIES_A_REQUEST, MAX_REASON_LENGTH
from pilotage.protocol.resources import check_property
from pilotage.protocol.text import CONTROL_CHARACTER, quoted
from pilotage.protocol.tokens import Role


def _printable(text: str) -> str:
    if found := CONTROL_CHARACTER.search(text):
        raise ValueError(f"{quoted(text)} holds the control character {found[0]!r}")
    return text


Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH), AfterValidator(_printable)]
Reason = Annotated[str, Field(max_length=MAX_REASON_LENGTH), AfterValidator(_printable)]
Property = Annotated[str, AfterValidator(check_property)]
UnixTime = Annotated[float, Field(gt=0, lt=1e10)]
Timeout = Annotated[float, Field(ge=0, le=1e9, description="Seconds. Absent, no limit; 0 looks once.")]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Targets(Body):
    targets: str = Field(description="An idset of ranks, or a hostlist.", examples=["node[1-4]", "0-3"])


class Drain(Targets):
    reason: Reason = ""
    holder: Name | None = Field(None, description="Default: the token's name.")
    update: bool = Field(False, description="Replace the reason and the end of the holder's hold.")
    at: UnixTime | None = Field(None, description="When the hold starts. Default: now.")
    until: UnixTime | None = Field(None, description="When it ends by itself. Default: never.")


class Undrain(Targets):
    holder: Name | None = Field(None, description="Default: the token's name.")
    all: bool = Field(False, description="Release everyone's holds.")
    windows: bool = Field(False, description="Call off the holds that have yet to start, instead.")


class Membership(Targets):
    reason: Reason = ""


class Liveness(Targets):
    busy: bool = Field(False, description="Whether work that Pilotage did not start is running there.")


class Properties(Targets):
    add: list[Property] = Field([], max_length=MAX_PROPERTIES_A_REQUEST)
    remove: list[Property] = Field([], max_length=MAX_PROPERTIES_A_REQUEST)


class WaitUntilEmpty(Targets):
    timeout: Timeout | None = None


class CreateToken(Body):
    name: Annotated[str, Field(pattern=r"^\w[\w.@+-]*$", max_length=MAX_NAME_LENGTH)]
    role: Role


class SetRanks(Body):
    """ClassAd expressions, with the node as MY. One that is left out stays as it is."""

    pre_job_rank: str | None = None
    post_job_rank: str | None = None
