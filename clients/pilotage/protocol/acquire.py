"""The messages of `resource.acquire`. Every set of ranks is an idset."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from pilotage.protocol.resources import R

BOOKMARK_SECONDS = 3.0  # the promise is 5 s of silence at most


class Snapshot(TypedDict):
    """The whole state. It replaces all that the client knew."""

    type: Literal["snapshot"]
    seq: int
    cursor: str
    resources: R
    include: str
    exclude: str
    up: str
    down: str
    expires: NotRequired[dict[str, float]]


Delta = TypedDict(
    "Delta",
    {
        "type": Literal["delta"],
        "seq": int,
        "cursor": str,
        "grow": NotRequired[R],
        "include": NotRequired[str],
        "exclude": NotRequired[str],
        "up": NotRequired[str],
        "down": NotRequired[str],
        "property-add": NotRequired[dict[str, str]],
        "property-remove": NotRequired[dict[str, str]],
        "expires": NotRequired[dict[str, float]],
        "shrink": NotRequired[str],
    },
)
Delta.__doc__ = "What one request changed. Apply the keys in the order given here."


class Bookmark(TypedDict):
    """Nothing has changed since `seq`, and the service still leads."""

    type: Literal["bookmark"]
    seq: int
    cursor: str


Message = Snapshot | Delta | Bookmark
