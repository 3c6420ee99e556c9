"""When `wait`, `run --once` and the commands that leave a request are done."""

from binsync.config.lanes import source_of
from binsync.config.model import Config
from binsync.engine.plan.fingerprints import definitions
from binsync.errors import BinsyncError
from binsync.model.checkpoint import Checkpoint
from binsync.model.lane_id import LaneId
from binsync.source.server.gtid import GtidSet
from binsync.source.server.server import Server, most_advanced, survey

FULL = "it is at its maxmemory, so changed entries are removed and not written"


class Goal:
    """The transactions are applied, under the config's rules, and so are the jobs that arose up to then."""

    def __init__(self, config: Config, lane: LaneId, gtids: GtidSet) -> None:
        self.gtids, self.definitions = gtids, definitions(config, lane)
        self.serial: int | None = None

    def forget_lost(self, source: Server) -> None:
        """Transactions that a failover lost will never be applied. A replica may merely be behind."""
        if not source.read_only and not source.last_executed.covers(self.gtids):
            self.gtids, self.serial = source.last_executed, None

    def has_rules(self, checkpoint: Checkpoint) -> bool:
        return self.definitions.items() <= {(name, rule.definition) for name, rule in checkpoint.rules.items()}

    def unmet(self, checkpoint: Checkpoint | None, position: GtidSet | None = None) -> str:
        """What it waits for; empty once it is met."""
        if checkpoint is None:
            self.serial = None
            return "no agent has started it yet"
        if not self.has_rules(checkpoint):
            return "no agent runs this config's rules yet"
        position = position or GtidSet.parse(checkpoint.position.gtids)
        if not position.covers(self.gtids):
            self.serial = None
            return f"it is {position.missing(self.gtids):,} transactions behind"
        self.serial = checkpoint.serial if self.serial is None else self.serial
        oldest = checkpoint.oldest_job()
        return describe_jobs(checkpoint) if oldest is not None and oldest <= self.serial else ""


def paused_rules(checkpoint: Checkpoint) -> BinsyncError | None:
    lines = [f"rule `{name}` is paused: {rule.paused}" for name, rule in checkpoint.rules.items() if rule.paused]
    lines += refused_switches(checkpoint)
    return BinsyncError("\n".join(lines)) if lines else None


def failing_rules(checkpoint: Checkpoint) -> str:
    return "; ".join(f"rule `{name}`: {rule.paused}" for name, rule in checkpoint.rules.items() if rule.is_failing)


def refused_switches(checkpoint: Checkpoint) -> list[str]:
    return [
        f"`{name}` stays on its old index, since the new one lacks or rejected {state.would_lose:,} of its documents; "
        "mend any paused rule, correct the mapping, or correct the rows in `binsync dlq list` and run `binsync reindex`"
        for name, state in checkpoint.indices.items()
        if state.would_lose
    ]


def describe_jobs(checkpoint: Checkpoint) -> str:
    if checkpoint.starved:
        return FULL
    if job := checkpoint.reconcile:
        cause = next(iter(job.causes.values())).reason
        doing = f"{job.copied:,} of about {job.estimate:,} rows copied" if job.tables else "sweeping"
        return f"it is reconciling {', '.join(job.causes)} ({cause}): {doing}"
    if checkpoint.fanouts:
        return f"it is rebuilding the many documents of {checkpoint.fanouts[0].rule} that share a changed row"
    if checkpoint.repairs():
        return "it is reading rows again"
    if any(job.serial is not None for job in checkpoint.purges):
        return "it is scanning for the keys that wildcards cover"
    if loading := [name for name, copied in checkpoint.restored.items() if not copied]:
        return f"{loading[0]} is being restored without the binlog, and is copied once it is loaded"
    due = [(name, cause) for name, cause in checkpoint.due.items() if not checkpoint.rules[name].is_idle]
    return f"it will reconcile {', '.join(name for name, _ in due)} ({due[0][1].reason})" if due else ""


def committed(config: Config, lane: LaneId, checkpoint: Checkpoint | None) -> tuple[GtidSet, set[str]]:
    """All that the source has committed now, and the ids of the servers that answer."""
    source, servers = locate(config, lane, checkpoint)
    return source.last_executed, servers


def locate(config: Config, lane: LaneId, checkpoint: Checkpoint | None) -> tuple[Server, set[str]]:
    """The server that speaks for the source, already closed, and the ids of those that answer."""
    servers = survey(source_of(config, lane).addresses)
    for server in servers:
        server.close()
    followed, history = (checkpoint.server, GtidSet.parse(checkpoint.position.gtids)) if checkpoint else ("", None)
    return most_advanced(servers, followed, history), {server.id for server in servers}
