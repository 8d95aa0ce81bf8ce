"""A site's config file."""

import hashlib
import os
import sys
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from pilotage.formats.errors import BadFile
from pilotage.formats.source import FORMATS, Source, text_of
from pilotage.protocol import hostlist
from pilotage.protocol.pilot_requests import Shape, ValueName
from pilotage.protocol.problems import Invalid
from pilotage.protocol.text import quoted
from pilotage.protocol.workload import Filled, Mebibytes, Seconds, Text
from pilotage.sdk.locator import checked_url


class SiteConfig(Shape):
    """The keys of a shape are the defaults of the site's pilots. docs/pilots.md explains the others."""

    setup: list[Text] = Field([])
    values: dict[ValueName, Text] = Field({}, max_length=1000)
    scratch: Filled | None = None
    cache_size: Mebibytes = 10 * 1024
    max_pilots: int | None = Field(None, ge=1, le=100_000)
    url: Filled | None = None
    agent: list[Filled] = Field([sys.executable, "-P", "-m", "pilotage.cli", "agent"], min_length=1)
    options: list[Text] = Field([])
    hosts: list[Filled] = Field([])
    poll_interval: Seconds = 15.0
    command_timeout: Seconds = 60.0
    write_off_after: Seconds = 600.0

    @field_validator("setup", "hosts", mode="before")
    @classmethod
    def _one_or_many(cls, value: object) -> object:
        return [value.replace("\r\n", "\n")] if isinstance(value, str) else value

    @field_validator("hosts")
    @classmethod
    def _expanded(cls, hostlists: list[str]) -> list[str]:
        return list(dict.fromkeys(host for each in hostlists for host in hostlist.expand(each)))

    @field_validator("url")
    @classmethod
    def _checked(cls, urls: str | None) -> str | None:
        try:
            return urls and ",".join(checked_url(url.strip()) for url in urls.split(","))
        except Invalid as error:
            raise ValueError(str(error)) from None

    def description(self, launcher: str) -> dict[str, Any]:
        """What the service is told."""
        return {
            "launcher": launcher,
            "values": self.values,
            "defaults": self.model_dump(include=set(Shape.model_fields), exclude_none=True),
            "max_pilots": self.max_pilots,
            "revision": hashlib.sha256(f"{launcher} {self.model_dump_json()}".encode()).hexdigest(),
        }


def read_config(path: Path) -> SiteConfig:
    """Raises `BadFile`. A relative `scratch` is found from the file's folder."""
    if path.suffix.lower() not in FORMATS:
        raise BadFile.at(path, None, f"a config file's name ends in one of {', '.join(FORMATS)}")
    source = Source(path, text_of(path), FORMATS[path.suffix.lower()])
    if not isinstance(document := source.parse(), dict):
        raise source.bad(f"a config is a mapping, not {quoted(document)}")
    config = source.checked(SiteConfig, document)
    if config.scratch:
        config.scratch = str(path.absolute().parent / os.path.expanduser(config.scratch))  # noqa: PTH111
    return config
