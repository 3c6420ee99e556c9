"""`wait` as a command: it also ends where a server is silent, or where the agent runs other rules."""

import contextlib
import threading
from multiprocessing.pool import AsyncResult, ThreadPool

from binsync.admin import waiting
from binsync.admin.selection import chosen_lanes
from binsync.admin.status import activity
from binsync.config.lanes import by_shard, lane_rules
from binsync.config.model import Config, has_documents
from binsync.engine.runtime.catch_up import Goal
from binsync.engine.runtime.lane import OTHER_RULES_SECONDS
from binsync.errors import BinsyncError, ConfigError, Outage, Problem, Unfit
from binsync.mapping.transform import load_transform
from binsync.model.lane_id import LaneId
from binsync.sinks.registry import open_sink
from binsync.source.server.gtid import GtidSet

GRACE_SECONDS = 2


def wait(config: Config, asked: list[str] | None, gtids: str | None, timeout: float | None) -> None:
    try:
        wanted = None if gtids is None else GtidSet.parse(gtids)
    except ValueError:
        fix = "give it as the server prints it: @@gtid_executed on MySQL, @@gtid_binlog_pos on MariaDB"
        raise ConfigError([Problem("--gtid", "this is not a GTID set", fix)]) from None
    lanes = chosen_lanes(config, asked)
    if wanted is not None and len(by_shard(lanes)) > 1:
        raise ConfigError([Problem("--gtid", "a GTID set belongs to one shard", "name it with --lane SHARD")])
    require_transforms(config, lanes)
    # A silent server holds a request for longer than the timeout may be. The pool's thread needn't be waited for.
    with ThreadPool(1) as pool:
        outcome = pool.apply_async(waiting.wait, (config, lanes, wanted, timeout))
        if timeout is None:
            watch_rules(config, lanes, outcome)
        outcome.wait(timeout + GRACE_SECONDS if timeout is not None and timeout < threading.TIMEOUT_MAX / 2 else None)
        if not outcome.ready():
            raise BinsyncError(f"still waiting after {timeout:g} s: a server doesn't answer")
        outcome.get()


def require_transforms(config: Config, lanes: list[LaneId]) -> None:
    """Their source is part of the rules, so without it no agent would ever seem to run this config."""
    for lane in lanes:
        for name, rule in lane_rules(config, lane).items():
            if rule.transform and has_documents(rule, lane.name):
                try:
                    load_transform(rule.transform, config.folder)
                except Unfit as error:
                    raise ConfigError([Problem(config.where("rules", name, "transform"), str(error))]) from None


def watch_rules(config: Config, lanes: list[LaneId], outcome: "AsyncResult[None]") -> None:
    """Until the outcome is ready. An agent that is starting has the old rules for a moment, so it takes two looks."""
    suspects: set[LaneId] = set()
    while True:
        outcome.wait(OTHER_RULES_SECONDS / 2)
        if outcome.ready():
            return
        earlier, suspects = suspects, {lane for lane in lanes if runs_other_rules(config, lane)}
        if earlier & suspects:
            raise BinsyncError("the running agent has other rules or transforms than this config; restart it")


def runs_other_rules(config: Config, lane: LaneId) -> bool:
    with contextlib.suppress(Outage), contextlib.closing(open_sink(config, lane)) as sink:
        record = sink.state.load()
        if record.checkpoint and record.lease and activity(record.checkpoint, record.lease)[0] != "stopped":
            return not Goal(config, lane, GtidSet()).has_rules(record.checkpoint)
    return False
