"""Finds the service: from arguments, else the environment, else `access.json`. Needs no HTTP library."""

import ipaddress
import os
import re
import ssl
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from pilotage.protocol.access import AccessFile, default_home, is_safe_to_use, read_access
from pilotage.protocol.problems import Invalid, Unauthorized, Unavailable
from pilotage.protocol.text import quoted
from pilotage.sdk.lookout import Lookout

_TAKEOVER_SECONDS = 15.0  # with room to spare
_VISIBLE_ASCII = re.compile(r"[!-~]+")


@dataclass(frozen=True)
class Endpoint:
    """One address of the service, and what it takes to talk to it. `ca` is PEM text."""

    url: str
    token: str = field(repr=False)
    ca: str | None = field(default=None, repr=False)

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"}

    @property
    def may_use_proxy(self) -> bool:
        """A proxy's loopback is not ours, and it would see the token."""
        host = urlsplit(self.url).hostname or ""
        try:
            address = ipaddress.ip_address(host)
        except ValueError:
            return host != "localhost"
        return not (address.is_loopback or address.is_unspecified)

    def ssl_context(self) -> ssl.SSLContext | None:
        """None without TLS. Given a certificate, it trusts that one alone."""
        return ssl.create_default_context(cadata=self.ca) if self.url.startswith("https:") else None


class Locator:
    """Knows where the service may be, and which address to try first."""

    def __init__(
        self,
        url: str | Sequence[str] | None = None,
        token: str | None = None,
        ca: str | Path | None = None,
        home: str | Path | None = None,
    ) -> None:
        url = url or os.environ.get("PILOTAGE_URL", "")
        urls = url.split(",") if isinstance(url, str) else url
        self._urls = [checked_url(each.strip()) for each in urls if each.strip()]
        self._token = (token or os.environ.get("PILOTAGE_TOKEN", "")).strip()
        if self._token and not _VISIBLE_ASCII.fullmatch(self._token):
            raise Invalid("the token holds a space, or a character that is not printable ASCII")
        ca = ca or os.environ.get("PILOTAGE_CA")
        self._ca = _read_certificate(Path(ca)) if ca else None
        self._home = Path(home) if home else default_home()
        self._access: AccessFile | None = None
        self.was_reached = False  # whether a service ever took a request
        self.has_standby = len(set(self._urls)) > 1 and bool(self._token)
        self.lookout = Lookout(self)

    @property
    def takeover_seconds(self) -> float:
        """How long to go on trying while no endpoint leads."""
        return _TAKEOVER_SECONDS if self.has_standby and self.was_reached else 0.0

    def endpoints(self) -> Iterator[Endpoint]:
        """The endpoints to try for one request. Take the next only if the last one failed."""
        if self._urls and self._token:
            for url in self._urls:
                yield self._endpoint_at(url)
                self._urls = sorted(self._urls, key=url.__eq__)  # it failed, so it goes last
            return
        known = self._access
        if known and is_safe_to_use(known):
            yield self._endpoint_in(known)
        self._access = None
        access = self._read_safe_access()  # a restarted service may have another port
        self._access = access
        if access != known:
            yield self._endpoint_in(access)

    def others(self, endpoint: Endpoint) -> list[Endpoint]:
        return [self._endpoint_at(url) for url in self._urls if url != endpoint.url]

    def prefer(self, endpoint: Endpoint) -> None:
        self._urls = sorted(self._urls, key=endpoint.url.__ne__)

    def _endpoint_at(self, url: str) -> Endpoint:
        return Endpoint(url, self._token, self._ca or self._certificate_in_file(url))

    def _endpoint_in(self, access: AccessFile) -> Endpoint:
        return Endpoint(access["url"], self._token or access["token"], self._ca or access.get("ca"))

    def _certificate_in_file(self, url: str) -> str | None:
        access = self._read_access() if url.startswith("https:") else None
        return access.get("ca") if access and access["url"] == url else None

    def _read_safe_access(self) -> AccessFile:
        access, path = self._read_access(), self._home / "access.json"
        if self._urls and not (access and access["url"] in self._urls):
            raise Unauthorized(f"there is no token for {', '.join(self._urls)}: set PILOTAGE_TOKEN")
        if not access:
            raise Unavailable(
                f"found no service, as {path} does not exist: "
                "start one with `pilotage serve`, or set PILOTAGE_URL and PILOTAGE_TOKEN"
            )
        if not is_safe_to_use(access):
            raise Unavailable(
                f"the service that wrote {path} is not running on this machine: "
                "start it with `pilotage serve`, or set PILOTAGE_URL and PILOTAGE_TOKEN"
            )
        return access

    def _read_access(self) -> AccessFile | None:
        path = self._home / "access.json"
        try:
            access = read_access(self._home)
        except (OSError, ValueError) as error:
            raise Invalid(f"cannot read {path}: {error}") from None
        if access is not None and not (isinstance(access, dict) and {"url", "token"} <= access.keys()):
            raise Invalid(f"{path} must hold a 'url' and a 'token'")
        return access


def checked_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.geturl().rstrip("/")
    except ValueError:
        pass
    raise Invalid(f"the service's URL {quoted(url)} must look like https://HOST:PORT or http://HOST:PORT")


def _read_certificate(path: Path) -> str:
    try:
        certificate = path.read_text("ascii", errors="ignore")  # bundles have comments in any script
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=certificate)
    except (OSError, ValueError) as error:
        raise Invalid(f"cannot read a PEM certificate from {quoted(str(path))}: {error}") from None
    return certificate
