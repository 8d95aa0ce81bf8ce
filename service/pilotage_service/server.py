"""Starts and stops the service."""

import asyncio
import gc
import logging
import secrets
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import uvicorn
import uvloop
from pydantic import TypeAdapter, ValidationError

from pilotage.logs import start_logging
from pilotage.protocol.access import AccessFile, read_access, write_access
from pilotage.protocol.limits import MAX_CHANNEL_BYTES
from pilotage.protocol.problems import Invalid
from pilotage.protocol.process import is_running, this_process
from pilotage.protocol.resources import R, Resources
from pilotage.protocol.validation import explain, validate
from pilotage_service.api.app import App
from pilotage_service.api.connection import Connection
from pilotage_service.api.limits import IDLE_SECONDS, allow_open_files
from pilotage_service.api.websocket import WebSocketProtocol
from pilotage_service.core import tokens
from pilotage_service.core.nodes import inventory
from pilotage_service.core.scheduling import matching
from pilotage_service.core.state import State
from pilotage_service.engine.engine import Engine
from pilotage_service.listener import listen
from pilotage_service.settings import Settings
from pilotage_service.store.database import StoreRefused

log = logging.getLogger("pilotage")


class CannotStart(Exception):
    """The settings, or what they name, are wrong."""


def serve(**options: object) -> None:
    """Run the service until SIGINT or SIGTERM."""
    start_logging()
    allow_open_files()
    gc.set_threshold(50_000, 20, 100)  # a full collection walks every node, so it should be rare

    async def main() -> None:
        service = Service(**options)
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, service.stop)
        await service.run()

    uvloop.run(main())


class _HttpServer(uvicorn.Server):
    """It stops as soon as it can. uvicorn's fixed pauses would be a tenth of a short `pilotage run`."""

    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.must_stop = asyncio.Event()

    async def main_loop(self) -> None:
        ticking = asyncio.create_task(super().main_loop())
        await self.must_stop.wait()
        ticking.cancel()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        closing, state = asyncio.create_task(super().shutdown(sockets)), self.server_state
        while not (await asyncio.wait([closing], timeout=0.005))[0]:
            if not (state.connections or state.tasks):
                closing.cancel()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # uvicorn would wait for open streams, which only the engine can end


class Service:
    def __init__(self, **options: object) -> None:
        try:
            self._settings = settings = Settings(**options)  # type: ignore[arg-type]
            self._seed = _read_inventory(settings.inventory) if settings.inventory else None
            settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._engine = Engine(settings, self._prepare, self._publish_access)
            self._listener = listen(settings)
            previous = read_access(settings.home)
            self._http = _HttpServer(self._configure_http())
        except ValidationError as error:
            raise CannotStart(explain(error)) from None
        except (OSError, ValueError, StoreRefused) as error:
            raise CannotStart(str(error)) from None
        self._token = previous["token"] if previous else secrets.token_urlsafe(32)
        if settings.admin_token:
            self._token = settings.admin_token.get_secret_value()
        self._stopping = asyncio.Event()

    def stop(self) -> None:
        self._stopping.set()

    def absent_agents(self) -> list[str]:
        """The agents that it remembers, and that are not connected. Any thread may ask."""
        return [id for id, agent in self._engine.leader.state.agents.copy().items() if not agent.channel]

    async def run(self) -> None:
        engine = asyncio.create_task(self._engine.run())
        stopping = asyncio.create_task(self._stopping.wait())
        tried = asyncio.create_task(self._engine.tried.wait())
        await asyncio.wait([engine, stopping, tried], timeout=30, return_when=asyncio.FIRST_COMPLETED)
        tried.cancel()
        if engine.done():
            raise CannotStart(str(engine.exception()))
        if not self._access_is_taken():
            self._publish_access()
        log.info("listening at %s", self._listener.url)
        http = asyncio.create_task(self._http.serve([self._listener.socket]))
        await asyncio.wait([engine, stopping, http], return_when=asyncio.FIRST_COMPLETED)

        if (access := read_access(self._settings.home)) and access.get("process") == this_process():
            write_access(self._settings.home, access | {"process": ""})  # before the port is free to take
        self._http.must_stop.set()
        engine.cancel()
        try:
            with suppress(asyncio.CancelledError):
                await engine
        except StoreRefused as error:
            raise CannotStart(str(error)) from None
        finally:
            await http
        log.info("stopped")

    def _configure_http(self) -> uvicorn.Config:
        config = uvicorn.Config(
            App(self._engine),
            http=Connection,
            ws=WebSocketProtocol,
            ws_max_size=MAX_CHANNEL_BYTES,
            ws_ping_interval=None,  # heartbeats do that
            ws_per_message_deflate=False,
            ssl_certfile=self._listener.certificate,
            ssl_keyfile=self._listener.key,
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            backlog=4096,
            timeout_keep_alive=IDLE_SECONDS,
            timeout_graceful_shutdown=2,
        )
        config.load()
        return config

    def _prepare(self, state: State) -> None:
        given = self._settings.admin_token is not None
        if not tokens.ensure_admin(state, self._token, replace=given):
            log.warning("the admin token was revoked; a new one is in access.json")
            self._token = secrets.token_urlsafe(32)
            tokens.ensure_admin(state, self._token, replace=False)
        ranks = self._settings.model_dump(include={"pre_job_rank", "post_job_rank"}, exclude_none=True)
        matching.seed_ranks(state, ranks)
        if self._seed and not inventory.seed(state, self._seed):
            log.info("--inventory is ignored, since the store already has one")

    def _access_is_taken(self) -> bool:
        """A standby that shares its home with the leader leaves the leader's file alone."""
        access = read_access(self._settings.home)
        return bool(access and access.get("process") and is_running(access["process"]) is not False)

    def _publish_access(self) -> None:
        access: AccessFile = {"url": self._listener.url, "token": self._token, "process": this_process()}
        if self._listener.own_certificate:
            access["ca"] = self._listener.own_certificate
        write_access(self._settings.home, access)


def _read_inventory(path: Path) -> Resources:
    try:
        return inventory.read(validate(TypeAdapter(R), path.read_bytes()))
    except Invalid as error:
        raise ValueError(f"{path}: {error}") from None
