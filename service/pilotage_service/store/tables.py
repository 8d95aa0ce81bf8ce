"""The tables. Each holds one row type of `core.rows`; times are Unix times."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Double, MetaData, Table, Text
from sqlalchemy.types import TypeEngine

metadata = MetaData()


def _key(name: str, kind: type[TypeEngine[Any]]) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _required(name: str, kind: type[TypeEngine[Any]]) -> Column[Any]:
    return Column(name, kind, nullable=False)


nodes = Table(
    "nodes",
    metadata,
    _key("rank", BigInteger),
    _required("host", Text),
    _required("devices", Text),  # JSON: {"core": idset, "gpu": idset}
    _required("declared", Boolean),
)

properties = Table("properties", metadata, _key("name", Text), _required("ranks", Text))

known_hosts = Table("known_hosts", metadata, _key("host", Text))

holds = Table(
    "holds",
    metadata,
    _key("host", Text),
    _key("holder", Text),
    _required("reason", Text),
    _required("since", Double),
)

exclusions = Table(
    "exclusions",
    metadata,
    _key("host", Text),
    _required("actor", Text),
    _required("reason", Text),
    _required("since", Double),
)

liveness = Table(
    "liveness",
    metadata,
    _key("host", Text),
    _required("online", Boolean),
    _required("busy", Boolean),
)

tokens = Table(
    "tokens",
    metadata,
    _key("hash", Text),
    _required("name", Text),
    _required("role", Text),
    _required("created", Double),
    _required("revoked", Boolean),
)

settings = Table("settings", metadata, _key("name", Text), _required("value", Text))  # value is JSON

events = Table(
    "events",
    metadata,
    _key("seq", BigInteger),
    _required("cursor", Text),
    Column("delta", Text),
)

history = Table(
    "history",
    metadata,
    _key("id", BigInteger),
    _required("time", Double),
    _required("actor", Text),
    _required("action", Text),
    _required("hosts", Text),  # a hostlist
    _required("reason", Text),
    _required("detail", Text),
)

# Outside the migrations, since only its holder may run them. Its columns can therefore never change.
lease = Table(
    "lease",
    MetaData(),
    _key("id", BigInteger),
    Column("epoch", BigInteger, nullable=False, unique=True),  # unique, so that FOR KEY SHARE guards it
    _required("beat", BigInteger),
    Column("holder", Text),
)
