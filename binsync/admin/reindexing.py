"""What is left for `reindex` to ask of the lanes, from the state of each index that the rule writes. No I/O."""

from collections.abc import Sequence

from binsync.config.lanes import by_shard
from binsync.model.checkpoint import IndexState
from binsync.model.lane_id import LaneId

States = Sequence[tuple[LaneId, IndexState | None]]  # Each with its lane.


def is_under_way(states: States, rollback: bool) -> bool:
    """After a crash the same command finishes the work. Asking again would build twice, or undo a rollback."""
    return (any if rollback else all)(
        state and state.building and not state.would_lose and (state.building == state.previous) == rollback
        for _, state in states
    )


def lanes_due(states: States, rollback: bool) -> list[LaneId]:
    """Where only some shards went back, the others follow them."""
    lanes = list(dict.fromkeys(lane for lane, _ in states))
    if not rollback or len(by_shard(lanes)) == 1:
        return lanes
    done = {lane for lane, state in states if state and state.rolled_back}
    return [lane for lane in lanes if lane not in done] or lanes
