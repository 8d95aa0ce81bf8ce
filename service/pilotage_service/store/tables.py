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
    Column("until", Double),
)

windows = Table(
    "windows",
    metadata,
    _key("host", Text),
    _key("holder", Text),
    _key("at", Double),
    Column("until", Double),
    _required("reason", Text),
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
    Column("pilot", BigInteger),
)

sites = Table(
    "sites",
    metadata,
    _key("name", Text),
    _required("owner", Text),
    _required("launcher", Text),
    _required("values", Text),  # JSON
    _required("defaults", Text),  # JSON
    Column("max_pilots", Integer),
    _required("revision", Text),
    _required("failed_starts", Integer),
    _required("last_failure", Text),
    _required("failed_at", Double),
)

pilots = Table(
    "pilots",
    metadata,
    _key("id", BigInteger),
    _required("site", Text),
    _required("owner", Text),
    _required("nodes", Integer),
    _required("cores", Integer),
    _required("gpus", Integer),
    _required("walltime", Double),
    Column("queue", Text),
    Column("account", Text),
    Column("idle_timeout", Double),
    _required("job_name", Text),
    _required("requested", Double),
    _required("state", Text),
    Column("reason", Text),
    Column("stderr", Text),
    Column("job", Text),
    Column("launched", Double),
    Column("started", Double),
    Column("ended", Double),
    _required("released", Boolean),
    Index("pilots_by_release", "released", "id"),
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
    Column("files", Text),  # JSON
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
    Column("agent", Text),  # for a multi-node unit, several
    Column("host", Text),
    Column("exit_code", Integer),
    Column("signal", Integer),
    Column("started", Double),
    Column("ended", Double),
    Column("overflow", Text),
    Column("pilot", BigInteger),
    _required("expiries", Integer),
    Column("outputs", Text),  # JSON
    Column("checkpoint", Text),  # JSON
    Column("term", Text),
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

files = Table(
    "files",
    metadata,
    _key("workload", BigInteger),
    _key("hash", Text),
    _key("inline", Boolean),
    Column("data", LargeBinary),
    Index("files_by_hash", "hash"),
)

uploads = Table("uploads", metadata, _key("owner", Text), _key("hash", Text), _required("time", Double))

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
