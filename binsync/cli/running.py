"""The commands that run lanes."""

import contextlib
import secrets
import sys

from binsync.admin import reindexing
from binsync.cli.logs import EventPrinter
from binsync.cli.selection import chosen_lanes, lanes_of_rule
from binsync.config.lanes import serves
from binsync.config.model import Config, IndexOutput
from binsync.engine.runtime.supervisor import Supervisor, Task
from binsync.errors import BinsyncError, ConfigError, Problem
from binsync.model.checkpoint import IndexState, Request
from binsync.sinks.registry import open_sink


def supervise(task: Task) -> int:
    with EventPrinter() as printer:
        return Supervisor(task, printer.show).run()


def run(config: Config, lanes: list[str] | None, once: bool) -> int:
    return supervise(Task(config, chosen_lanes(config, lanes), once))


def resync(config: Config, rule: str | None, lanes: list[str] | None, adopt: bool, allow_deletes: bool) -> int:
    request = Request(
        id=secrets.token_hex(8), action="resync", rules=[rule] if rule else [], adopt=adopt, allow_deletes=allow_deletes
    )
    return supervise(Task(config, lanes_of_rule(config, rule, lanes, replicas=True), once=True, request=request))


def reindex(config: Config, rule: str, asked: list[str] | None, rollback: bool) -> int:
    places = [
        (lane, output.index)
        for lane in lanes_of_rule(config, rule, asked)
        for output in config.rules[rule].to
        if isinstance(output, IndexOutput) and serves(lane, output)
    ]
    if not places:
        cause = f"rule `{rule}` writes to no index"
        raise ConfigError([Problem(config.where("rules", rule), cause, f"use `binsync resync {rule}`")])
    states = [(lane, index_state(config, lane, index, rollback)) for lane, index in places]
    request = Request(id=secrets.token_hex(8), action="rollback" if rollback else "reindex", rules=[rule])
    lanes, is_resumed = reindexing.lanes_due(states, rollback), reindexing.is_under_way(states, rollback)
    return supervise(Task(config, lanes, once=True, request=None if is_resumed else request))


def index_state(config: Config, lane: str, index: str, rollback: bool) -> IndexState | None:
    with contextlib.closing(open_sink(config, lane)) as sink:
        checkpoint = sink.state.load().checkpoint
        if rollback and not (checkpoint and sink.can_roll_back(checkpoint, index)):
            raise BinsyncError(f"{lane}: there is no previous index of `{index}` to go back to")
    return checkpoint.indices.get(index) if checkpoint else None


def retry(config: Config, lanes: list[str] | None) -> int:
    def with_letters(lane: str) -> bool:
        with contextlib.closing(open_sink(config, lane)) as sink:
            return sink.state.letter_count() > 0

    failing = list(filter(with_letters, chosen_lanes(config, lanes)))
    if not failing:
        print("No dead letters.", file=sys.stderr)
        return 0
    request = Request(id=secrets.token_hex(8), action="retry")
    return supervise(Task(config, failing, once=True, request=request)) or int(any(map(with_letters, failing)))
