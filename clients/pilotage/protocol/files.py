"""Staged files: how units name them, and how they travel."""

import posixpath
import re
from typing import NamedTuple, NotRequired

from typing_extensions import TypedDict

from pilotage.protocol.text import quoted

SITE_VALUE = re.compile(r"\{\{site\.([A-Za-z0-9_-]+)\}\}")
FILE_SIZES = "FileSizes"  # a unit's attribute, of bytes by path, that is for simulations and not in its ad
_GLOB = re.compile(r"[*?]|\[.+\]")


class File(TypedDict):
    """`hash` is the SHA-256. A file of up to `MAX_INLINE_FILE` bytes may bring its `data`, as base64.

    Any other was sent before, with `PUT /v1/blobs/{hash}`. An empty folder travels as an empty file
    that has `folder` set.
    """

    path: str
    hash: str
    size: int
    executable: NotRequired[bool]
    folder: NotRequired[bool]
    data: NotRequired[str]


class OutputFile(File):
    unit: str


class OutputPage(TypedDict):
    """Paged by unit number: `limit` counts units."""

    outputs: list[OutputFile]
    next: int | None


class MissingBlobs(TypedDict):
    missing: list[str]


class SmallFiles(TypedDict):
    """Base64 by hash. A file that is in the blob store, or not the workload's, is left out."""

    data: dict[str, str]


class Transfer(NamedTuple):
    """One item of `inputs`, `outputs` or `checkpoint`: `PATH`, or `SOURCE > TARGET`."""

    source: str
    target: str | None

    @classmethod
    def parse(cls, text: str) -> "Transfer":
        parts = [part.strip() for part in text.split(" > " if " > " in text else ">")]
        if len(parts) > 2 or not all(parts):
            raise ValueError(f"{quoted(text)} is neither PATH nor SOURCE > TARGET")
        return cls(parts[0], parts[1] if len(parts) == 2 else None)


def is_glob(path: str) -> bool:
    return bool(_GLOB.search(path))


def inside(path: str) -> str:
    """The plain form of a path that must stay within a sandbox. The sandbox itself is `.`."""
    plain = posixpath.normpath(path)
    if plain.startswith("/") or ".." in path.split("/") or "\0" in path:
        raise ValueError(f"the path {quoted(path)} leaves the sandbox")
    return plain


def input_path(source: str, target: str | None, within: str) -> str:
    """Where one file of an input lands.

    `within` is empty for a plain file. It is the path below the source for a folder's file, and starts
    with the match's base name for a glob's. A target that ends in `/` is a folder to put the source in.
    """
    base = "." if within and is_glob(source) else posixpath.basename(posixpath.normpath(source))
    folder = base if target is None else posixpath.join(target, base) if target.endswith("/") else target
    return inside(posixpath.join(folder, within))


def file_id(hash: str) -> str:
    """Enough of a hash for schedulers to tell files apart, and too little to fetch one."""
    return hash[:16]
