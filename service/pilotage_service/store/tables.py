"""The tables. Each holds one row type of `core.rows`; times are Unix times."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text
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

agents = Table(
    "agents",
    metadata,
    _key("id", Text),
    _required("rank", BigInteger),
    _required("owner", Text),
    _required("cores", Text),
    _required("gpus", Text),
    _required("memory", BigInteger),
    _required("attributes", Text),  # JSON
    _required("online", Boolean),
    _required("empty", Boolean),
)

workloads = Table(
    "workloads",
    metadata,
    _key("id", BigInteger),
    _required("name", Text),
    _required("owner", Text),
    _required("scheduler", Text),
    _required("state", Text),
    _required("open", Boolean),
    _required("size", Integer),
    _required("counts", Text),  # JSON: {state: units}
    _required("canceling", Text),  # an idset of unit numbers
    _required("options", Text),  # JSON
    _required("submitted", Double),
    Column("ended", Double),
    Index("workloads_by_state", "state", "id"),
)

descriptions = Table(
    "descriptions",
    metadata,
    _key("workload", BigInteger),
    _key("first", Integer),
    _required("submission", Integer),
    _required("units", Text),  # JSON
)

units = Table(
    "units",
    metadata,
    _key("workload", BigInteger),
    _key("number", Integer),
    _required("name", Text),
    _required("state", Text),
    _required("attempts", Integer),
    _required("failures", Integer),
    _required("losses", Integer),
    Column("reason", Text),
    Column("agent", Text),
    Column("host", Text),
    Column("exit_code", Integer),
    Column("signal", Integer),
    Column("started", Double),
    Column("ended", Double),
    Column("overflow", Text),
)

attempts = Table(
    "attempts",
    metadata,
    _key("workload", BigInteger),
    _key("unit", Integer),
    _key("attempt", Integer),
    _required("outcome", Text),
    Column("reason", Text),
    Column("exit_code", Integer),
    Column("signal", Integer),
    _required("host", Text),
    Column("started", Double),
    _required("ended", Double),
    Column("stdout", LargeBinary),
    Column("stderr", LargeBinary),
    Column("stdout_blob", Text),
    Column("stderr_blob", Text),
)

blob_uses = Table(
    "blob_uses",
    metadata,
    _key("workload", BigInteger),
    _key("hash", Text),
    Index("blob_uses_by_hash", "hash"),
)

idempotency = Table(
    "idempotency",
    metadata,
    _key("owner", Text),
    _key("key", Text),
    _required("digest", Text),
    _required("workload", BigInteger),
    _required("first", Integer),
    _required("units", Integer),
    _required("time", Double),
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
