"""Each rule's line in `status`. No I/O."""

from dataclasses import dataclass

from binsync.engine.monitoring.counters import Letters, Phase, Share, shares
from binsync.model.checkpoint import Checkpoint, Rates

DOINGS: dict[Phase, str] = {
    "due": "its turn to be copied",
    "prepare": "the sink to be prepared for a copy",
    "queued": "other rules to be copied first",
    "copy": "its rows to be copied",
    "sweep": "the sweep of what no longer belongs",
}


@dataclass(frozen=True)
class RuleBackfill:
    cause: str
    phase: Phase
    rows: int
    estimate: int
    seconds_left: float | None


@dataclass(frozen=True)
class RuleStatus:
    rule: str
    state: str  # paused or reconciling; otherwise its lane's.
    waiting_for: str  # Besides what its lane waits for.
    lag_seconds: float | None
    rows_per_second: float | None
    backfill: RuleBackfill | None
    dead_letters: int | None


def rule_statuses(
    checkpoint: Checkpoint, state: str, lag: float | None, rates: Rates | None, letters: Letters
) -> list[RuleStatus]:
    parts = shares(checkpoint)
    rebuilt = {job.rule for job in checkpoint.fanouts}

    def describe(name: str) -> RuleStatus:
        stored, share, dead = checkpoint.rules.get(name), parts.get(name), letters.by_rule.get(name)
        if not stored or not stored.definition:
            return RuleStatus(name, "not started", "an agent that runs this config", None, None, None, dead)
        if stored.paused:
            return RuleStatus(name, "paused", stored.paused, None, None, None, dead)
        rate = rates.rows.get(name, 0) + rates.copied * bool(share and share.phase == "copy") if rates else None
        if share:
            cause = f"{DOINGS[share.phase]} ({share.cause})"
        else:
            cause = "the rebuild of many documents that share a changed row" if name in rebuilt else ""
        own_state = "reconciling" if cause and state == "following" else state
        cause = cause or ("a fix for its dead letters, and then `binsync dlq retry`" if dead else "")
        return RuleStatus(name, own_state, cause, lag, rate, backfill(share, rates) if share else None, dead)

    return list(map(describe, letters.rules))


def backfill(share: Share, rates: Rates | None) -> RuleBackfill:
    """Past the server's estimate of the table, the time left isn't known."""
    is_known = share.phase in ("copy", "queued") and share.rows_ahead
    left = round(share.rows_ahead / rates.copied) if is_known and rates and rates.copied else None
    return RuleBackfill(share.cause, share.phase, share.rows, share.estimate, left)
