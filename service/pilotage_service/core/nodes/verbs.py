"""The node verbs: drain, undrain, exclude, include, online, offline and properties."""

from pilotage.protocol.idset import IdSet
from pilotage.protocol.nodes import Changed, Undrained
from pilotage.protocol.problems import Forbidden, Invalid
from pilotage.protocol.requests import Drain, Liveness, Membership, Properties, Undrain
from pilotage.protocol.text import quoted, utc
from pilotage_service.core.nodes import windows
from pilotage_service.core.nodes.acquire import Reshaping, announce
from pilotage_service.core.nodes.holds import add_holds, release_holds, remember
from pilotage_service.core.nodes.membership import set_liveness, set_property
from pilotage_service.core.nodes.targets import at_every_site, hosts_named
from pilotage_service.core.rows import ExclusionRow, LivenessRow, TokenRow, WindowRow
from pilotage_service.core.state import State


def drain(state: State, caller: TokenRow, request: Drain) -> Changed:
    holder = _holder(caller, request.holder)
    hosts = hosts_named(state.cluster, request.targets)
    at, until, reason = request.at, request.until, request.reason
    if until and until <= max(at or 0, state.now):
        raise Invalid(
            f"until: {utc(until)} is {'in the past' if until <= state.now else 'not after the start'}"
        )
    detail = f"holder {holder}, until {utc(until)}" if until else f"holder {holder}"
    if at and at > state.now:
        rows = [WindowRow(host, holder, at, until, reason) for host in hosts]
        changed = windows.plan(state, rows, update=request.update)
        return _conclude(state, caller, "plan", changed, reason, f"at {utc(at)}, {detail}")
    changed = add_holds(state, hosts, holder, reason, update=request.update, until=until)
    return _conclude(state, caller, "drain", changed, reason, detail)


def undrain(state: State, caller: TokenRow, request: Undrain) -> Undrained:
    holder = _holder(caller, request.holder)
    if request.all and caller.role != "admin":
        raise Forbidden(f"{caller.name} may release only its own holds, not all")
    hosts = hosts_named(state.cluster, request.targets)
    release, action = (windows.call_off, "call off") if request.windows else (release_holds, "undrain")
    changed = release(state, at_every_site(state.cluster, hosts), None if request.all else holder)
    reply = _conclude(
        state, caller, action, changed, "", "all holders" if request.all else f"holder {holder}"
    )
    return {**reply, "held": str(state.cluster.ranks_of(hosts) & state.cluster.held)}


def exclude(state: State, caller: TokenRow, request: Membership) -> Changed:
    exclusions = state.cluster.exclusions
    changed = [host for host in hosts_named(state.cluster, request.targets) if host not in exclusions]
    for host in changed:
        row = ExclusionRow(host, caller.name, request.reason, state.now)
        exclusions[host] = state.out.exclusions[host] = row
    remember(state, changed)
    return _conclude(state, caller, "exclude", changed, request.reason)


def include(state: State, caller: TokenRow, request: Membership) -> Changed:
    exclusions = state.cluster.exclusions
    hosts = at_every_site(state.cluster, hosts_named(state.cluster, request.targets))
    changed = [host for host in hosts if host in exclusions]
    for host in changed:
        del exclusions[host]
        state.out.exclusions[host] = None
    return _conclude(state, caller, "include", changed, request.reason)


def report_liveness(state: State, caller: TokenRow, request: Liveness, online: bool) -> Changed:
    cluster, changed = state.cluster, []
    for host in hosts_named(cluster, request.targets):
        report = LivenessRow(host, online, request.busy) if online or request.busy else None
        if host in cluster.nodes_of and report != cluster.liveness.get(host):
            set_liveness(state, host, report)
            changed.append(host)
    return _conclude(state, caller, "online" if online else "offline", changed, "", "busy" * request.busy)


def change_properties(state: State, caller: TokenRow, request: Properties) -> Changed:
    if both := set(request.add).intersection(request.remove):
        raise Invalid(f"the property {quoted(min(both))} is in both add and remove")
    cluster, shape = state.cluster, Reshaping()
    ranks = cluster.ranks_of(hosts_named(cluster, request.targets))
    for name in request.add:
        set_property(state, name, cluster.properties.get(name, IdSet()) | ranks, shape)
    for name in request.remove:
        set_property(state, name, cluster.properties.get(name, IdSet()) - ranks, shape)
    changed = IdSet().union(*shape.added.values(), *shape.removed.values())
    if changed:
        detail = " ".join([f"+{name}" for name in shape.added] + [f"-{name}" for name in shape.removed])
        hosts = dict.fromkeys(cluster.nodes[rank].host for rank in changed)
        state.record(caller.name, "properties", hosts, "", detail)
        announce(state, changed, shape)
    return {"seq": state.announced.seq, "changed": str(changed)}


def _holder(caller: TokenRow, asked: str | None) -> str:
    if asked is not None and not caller.acts_for(asked):
        raise Forbidden(f"{caller.name} may change only its own holds, not those of {quoted(asked)}")
    return asked or caller.name


def _conclude(
    state: State, caller: TokenRow, action: str, hosts: list[str], reason: str, detail: str = ""
) -> Changed:
    ranks = state.cluster.ranks_of(hosts)
    if hosts:
        state.record(caller.name, action, hosts, reason, detail)
        announce(state, ranks)
    return {"seq": state.announced.seq, "changed": str(ranks)}
