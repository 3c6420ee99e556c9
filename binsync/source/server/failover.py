"""Whether a server's history continues a checkpoint. No I/O."""

from binsync.model.checkpoint import Checkpoint, LogFile, Position
from binsync.source.protocol import Verdict
from binsync.source.server.choice import replicated
from binsync.source.server.gtid import GtidSet


def applied(position: Position) -> GtidSet:
    """The transactions that were handed on, in whole or in part."""
    return GtidSet.parse(position.gtids) | GtidSet.parse(position.partial)


def judge(checkpoint: Checkpoint, server: str, executed: GtidSet, read_only: bool, atomic_sink: bool) -> Verdict:
    ours, is_same = applied(checkpoint.position), server == checkpoint.server
    if ours.place or executed.place:
        if not (is_same and ours.place):
            return Verdict.UNTRACEABLE
        return Verdict.CONTINUES if executed.covers(ours) else Verdict.UNRELATED
    if ahead := checkpoint.ahead:
        ours |= applied(ahead.position)
    if is_same and executed.covers(ours):
        return Verdict.CONTINUES
    if not (executed.is_related(ours) or checkpoint.server in executed.spans):
        return Verdict.UNRELATED
    if (read_at := GtidSet.parse(checkpoint.read_at)).place:
        return Verdict.UNTRACEABLE
    ours |= read_at
    if executed.covers(ours):
        return Verdict.CONTINUES if atomic_sink or checkpoint.settled else Verdict.UNPROVEN
    if read_only and ours.covers(replicated(executed, server)):
        return Verdict.BEHIND
    # The same server with less history was reset or restored: only a person knows whether its data is wanted.
    return Verdict.UNRELATED if is_same else Verdict.DIVERGED


def judge_file(stored: LogFile, nearest: LogFile, read_only: bool) -> Verdict:
    """A server that was reset or restored soon has the same GTIDs again, for other transactions. Its files tell."""
    if nearest.number > stored.number:
        # The checkpoint may stand at the very end of its file. Any further gap leaves nothing to know the server by.
        return Verdict.CONTINUES if nearest.number == stored.number + 1 else Verdict.PURGED
    if (nearest.number, nearest.created) != (stored.number, stored.created):
        return Verdict.UNRELATED
    # A replica that lost the end of its log fetches the same transactions again.
    return Verdict.CONTINUES if nearest.size >= stored.size or read_only else Verdict.UNRELATED
