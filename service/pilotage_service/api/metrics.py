"""`/metrics`, for Prometheus. Every label has a fixed set of values."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from fastapi import Response
from prometheus_client import ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from pilotage.protocol.units import FINAL_STATES, UNIT_STATES
from pilotage_service.api.auth import AsViewer
from pilotage_service.api.routing import new_router
from pilotage_service.core.state import State
from pilotage_service.engine.outlets import Outlets
from pilotage_service.store.writer import COMMIT_SECONDS

router = new_router("health")
router.prefix = ""

_OUTCOMES = (*FINAL_STATES, "lost", "expired")
_PROCESS = ProcessCollector(namespace="pilotage", registry=None)


@dataclass
class _Reading:
    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(call: AsViewer) -> Response:
    """Counts and timings, in Prometheus's text format."""
    outlets = call.leader.outlets
    found = await call.leader.call(lambda state: [*_of_state(state), *_of_outlets(outlets)])
    reading = _Reading([*found, *COMMIT_SECONDS.collect(), *_PROCESS.collect()])
    return Response(generate_latest(reading), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _of_state(state: State) -> Iterator[Metric]:
    nodes = {name: len(ranks) for name, ranks in state.cluster.states(state.cluster.ranks).items()}
    yield _by("state", nodes, nodes, "nodes", "Nodes")
    agents = Counter("connected" if agent.channel else "away" for agent in state.agents.values())
    yield _by("state", ("connected", "away"), agents, "agents", "Agents")
    pilots = Counter(pilot.state for pilot in state.pilots.values())
    yield _by("state", ("pending", "queued", "active"), pilots, "pilots", "Pilots that have not ended")
    active = [workload for workload in state.workloads.values() if workload.state == "active"]
    yield GaugeMetricFamily("pilotage_workloads", "Active workloads", len(active))
    units = {name: sum(len(workload.by_state[name]) for workload in active) for name in UNIT_STATES}
    yield _by("state", UNIT_STATES, units, "units", "Units of active workloads")


def _of_outlets(outlets: Outlets) -> Iterator[Metric]:
    yield _by("outcome", _OUTCOMES, outlets.outcomes, "attempts", "Attempts that ended", CounterMetricFamily)
    yield CounterMetricFamily("pilotage_events", "The seq of resource.acquire", outlets.resources.seq)
    streams = {"resource.acquire": [outlets.resources], "queue": list(outlets.queues.values())}
    lags = {name: [lag for recent in each for lag in recent.lags()] for name, each in streams.items()}
    yield _by(
        "stream", streams, {name: len(each) for name, each in lags.items()}, "subscribers", "Subscribers"
    )
    worst = {name: max(each, default=0) for name, each in lags.items()}
    yield _by("stream", streams, worst, "subscriber_lag_events", "How far behind the slowest subscriber is")


def _by(
    label: str,
    values: Iterable[str],
    counts: Mapping[Any, int],
    name: str,
    meaning: str,
    kind: type[GaugeMetricFamily | CounterMetricFamily] = GaugeMetricFamily,
) -> Metric:
    family = kind(f"pilotage_{name}", meaning, labels=[label])
    for value in values:
        family.add_metric([value], counts.get(value, 0))
    return family
