import json
import random
import signal
import socket
import subprocess

from binsync.admin.rule_status import rule_statuses
from binsync.admin.status import LaneStatus
from binsync.cli.board import COLORS, Board
from binsync.engine.monitoring.counters import Letters
from binsync.model.checkpoint import Checkpoint, Position, Rates, RuleState
from binsync.model.jobs import Cause, Reconcile
from binsync.sandbox.server import HOST
from tests.scenes import STRING, fill, rule


def backfilling(names=("done", "now", "next", "other", "broken")):
    done, now, later, _, broken = names
    job = Reconcile(
        causes={name: Cause(serial=1, reason="first start") for name in (done, now, later)},
        epoch=1,
        phase="copy",
        tables=[(now, "shop", "a"), (later, "shop", "b")],
        copied=1500,
        estimates={done: 900, now: 2000, later: 3000},
        starts={done: 0, now: 1000},
    )
    rules = {name: RuleState(definition="x", paused="no column `v`" * (name == broken)) for name in names}
    checkpoint = Checkpoint(server="", position=Position(), rules=rules, reconcile=job)
    return rule_statuses(checkpoint, "following", 0.2, Rates(copied=100, rows={now: 5}), Letters(names))


def test_each_rule_has_its_own_progress_and_waits_for_those_before_it():
    rules = backfilling()
    progress = [(it.phase, it.rows, it.estimate, it.seconds_left) for it in (each.backfill for each in rules[:3])]
    assert progress == [("sweep", 1000, 1000, None), ("copy", 500, 2000, 15), ("queued", 0, 3000, 45)]
    assert [each.state for each in rules] == [*["reconciling"] * 3, "following", "paused"]
    assert [each.rows_per_second for each in rules] == [0, 105, 0, 0, None]
    for width in 40, 80, 160:
        screen = Board("shop", [LaneStatus("cache", "reconciling", rules=rules)], width, 50).text().plain
        assert "███░░░░░░░░░ 25%, 15 s left" in screen and "no column `v`" in screen


def test_the_screen_fits_any_terminal_and_names_stay_text():
    chance = random.Random(6)

    def name():
        return "".join(chance.choices(["a", "界", " ", "\x1b[2J", "[red]", "\n"], k=chance.randint(1, 60)))

    for _ in range(100):
        rules = backfilling([f"{number}{name()}" for number in range(5)])
        count, width, height = chance.choice([1, 3, 20]), chance.randint(1, 200), chance.randint(1, 60)
        lanes = [LaneStatus(name(), chance.choice(list(COLORS)), name(), rules=rules) for _ in range(count)]
        screen = Board(name(), lanes, width, height).text()
        lines = screen.split()
        assert len(lines) <= height and max(line.cell_len for line in lines) <= width and "\x1b" not in screen.plain


def test_of_many_lanes_the_troubled_ones_are_shown():
    lanes = [LaneStatus(f"s{number}/cache", "following", lag_seconds=0) for number in range(200)]
    lanes[150].state, lanes[170].lag_seconds = "unreachable", 90
    screen = Board("shop", lanes, 100, 24).text().plain
    assert "1 unreachable, 199 following" in screen and "and 180 more" in screen
    assert screen.index("s150/") < screen.index("s170/") < screen.index("s0/")


def test_watch_gives_a_pipe_json_lines_and_a_silent_sink_delays_no_other_lane(db, agent, redis_server):
    fill(db)
    with socket.create_server((HOST, 0)) as silent:
        sinks = {"mute": {"redis": f"redis://{HOST}:{silent.getsockname()[1]}"}, "cache": {"redis": redis_server.url}}
        agent.configure({"t": rule(STRING, STRING | {"sink": "mute"})}, sinks=sinks)
        command = agent.command("status", "--watch", "--json")
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True)
        agent.processes.append(process)
        states = ([lane["state"] for lane in json.loads(line)["lanes"]] for line in process.stdout)
        assert next(each for each in states if each[1] != "asking") == ["asking", "not started"]
        process.send_signal(signal.SIGINT)
        assert (process.communicate()[1], process.returncode) == (b"", 0)
