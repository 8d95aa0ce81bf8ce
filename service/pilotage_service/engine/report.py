"""Gathers all that a workload's report shows."""

from typing import Any

from pilotage_service.core.rows import TokenRow
from pilotage_service.core.scheduling import reasons
from pilotage_service.core.units import progress
from pilotage_service.core.units.work import Workload
from pilotage_service.engine.leader import Leader
from pilotage_service.engine.output import read_output
from pilotage_service.engine.timeline import timeline_of

_MOST_FAILED, _TAIL_BYTES = 50, 2000


async def gather_report(leader: Leader, caller: TokenRow, workload: Workload) -> dict[str, Any]:
    timeline = await timeline_of(leader, workload)
    state = leader.state
    leader.apply(progress.still_here, workload)
    failed = progress.unit_page(state, workload, workload.by_state["failed"], None, _MOST_FAILED)["units"]
    report = {
        "made": state.now,
        "info": progress.workload_info(state, caller, workload.row()),
        "timeline": timeline,
        "causes": reasons.explain(state, workload, workload.numbers - workload.by_state["done"])["causes"],
    }
    outputs = {}
    for unit in [workload.units[info["number"]] for info in failed]:
        for stream in ("stderr", "stdout"):
            chunks = [chunk async for chunk in read_output(leader, unit, stream, None, 0, _TAIL_BYTES, False)]
            if text := b"".join(chunks).decode(errors="replace"):
                outputs[unit.number] = text
                break
    await leader.committed()
    return report | {"failed": failed, "outputs": outputs}
