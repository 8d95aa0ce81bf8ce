"""Connections by `http.client`, for where httpx would cost too much."""

from base64 import b64encode
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from pilotage.sdk.locator import Endpoint


def dial(endpoint: Endpoint, timeout: float) -> HTTPConnection:
    url, context = urlsplit(endpoint.url), endpoint.ssl_context()
    proxy = endpoint.may_use_proxy and not proxy_bypass(url.netloc) and getproxies().get(url.scheme)
    first = urlsplit(proxy if "//" in proxy else f"//{proxy}") if proxy else url
    address = first.netloc.rpartition("@")[2]
    if context:
        connection: HTTPConnection = HTTPSConnection(address, timeout=timeout, context=context)
    else:
        connection = HTTPConnection(address, timeout=timeout)
    if proxy:
        login = b64encode(unquote(f"{first.username}:{first.password or ''}").encode()).decode()
        headers = {"Proxy-Authorization": f"Basic {login}"} if first.username else {}
        connection.set_tunnel(url.netloc, headers=headers)
    connection.connect()
    return connection


def is_ready(endpoint: Endpoint, timeout: float) -> bool:
    try:
        with closing(dial(endpoint, timeout)) as connection:
            connection.request("GET", f"{urlsplit(endpoint.url).path}/readyz")
            with connection.getresponse() as response:
                return response.status == HTTPStatus.OK
    except (OSError, HTTPException):
        return False
