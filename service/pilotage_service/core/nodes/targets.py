"""Finds the hosts that a request's `targets` names."""

import re

from pilotage.protocol import hostlist
from pilotage.protocol.idset import IdSet
from pilotage.protocol.problems import Invalid, NotFound
from pilotage.protocol.text import clipped, quoted
from pilotage_service.core.nodes.cluster import Cluster

_IDSET = re.compile(r"[0-9,\- \[\]]*")


def hosts_named(cluster: Cluster, targets: str) -> list[str]:
    """Each host once, in the order given. One that is unknown refuses them all."""
    named = parse(cluster, targets)
    if isinstance(named, IdSet):
        if unknown_ranks := named - cluster.ranks:
            raise NotFound(f"unknown rank {clipped(str(unknown_ranks))}")
        named = [cluster.nodes[rank].host for rank in named]
    elif unknown := [h for h in named if h not in cluster.nodes_of and h not in cluster.known_hosts]:
        raise NotFound(f"unknown host {clipped(hostlist.compress(unknown[:1000]))}")
    return list(dict.fromkeys(named))


def ranks_named(cluster: Cluster, targets: str | None) -> IdSet:
    """The ranks that a listing is about: all of them, if it has no targets."""
    if targets is None:
        return cluster.ranks
    hosts = hosts_named(cluster, targets)
    return IdSet.parse_typed(targets) if _IDSET.fullmatch(targets) else cluster.ranks_of(hosts)


def at_every_site(cluster: Cluster, hosts: list[str]) -> list[str]:
    """The hosts, and each as `SITE:HOST`: releasing a host releases it everywhere."""
    return hosts + [f"{site}:{host}" for site in sorted(cluster.site_names) for host in hosts]


def parse(cluster: Cluster, targets: str) -> IdSet | list[str]:
    site, colon, hosts = targets.strip().partition(":")
    named: IdSet | list[str]
    try:
        if colon and site in cluster.site_names:
            named = [f"{site}:{host.removeprefix(f'{site}:')}" for host in hostlist.expand(hosts)]
        else:
            named = IdSet.parse_typed(targets) if _IDSET.fullmatch(targets) else hostlist.expand(targets)
    except ValueError as error:
        raise Invalid(f"targets: {error}") from None
    if not named:
        raise Invalid(f"targets: {quoted(targets)} names no node")
    return named
