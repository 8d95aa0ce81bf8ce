"""Which workloads use which blobs."""

from pilotage.protocol.problems import Forbidden
from pilotage_service.core.rows import BlobUseRow, TokenRow
from pilotage_service.core.state import State


def check_runs(state: State, caller: TokenRow, workload_id: int) -> None:
    """An agent's token reaches a workload's files only while one of its agents has a unit of it."""
    if workload := state.workloads.get(workload_id):
        for name in ("staging_out", "staging_in", "running", "placed"):
            for number in workload.by_state[name]:
                if (agent := workload.units[number].agent) and agent.owner == caller.name:
                    return
    raise Forbidden(f"no agent of {caller.name} has a unit of workload {workload_id}")


def use_blob(state: State, caller: TokenRow, workload_id: int, hash: str) -> None:
    check_runs(state, caller, workload_id)
    state.out.blob_uses[workload_id, hash] = BlobUseRow(workload_id, hash)
