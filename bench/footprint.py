"""What the agent costs apart from its rows: its start, and its processes' CPU, memory and connections."""

import contextlib
import itertools
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from bench.agent import Agent
from bench.report import Result, Usage, progress
from bench.rig import Rig
from bench.workload import DATABASE, LISTINGS, SAMPLES
from binsync.config.loading import load
from binsync.engine.sink import open_sink
from binsync.model.lane_id import LaneId

OUTPUTS = ("mirror", "index")
LANES = {"Redis lane": "redis", "OpenSearch lane": "opensearch"}
STARTS = 5
IDLE_SECONDS, SAMPLE_SECONDS = 15, 0.2
SOAK_ROWS = 1000
SOAK_WRITE_SECONDS, SOAK_SAMPLE_SECONDS = 0.02, 1


class Sample(NamedTuple):
    cpu_seconds: float
    rss: float  # Megabytes.
    pss: float  # Likewise, with each shared page divided among its processes.
    sockets: int


def start_up(rig: Rig, rows: int) -> Iterator[Result]:
    def seconds(*arguments: str) -> float:
        started = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - started

    rig.reset()
    LISTINGS.insert(rig.mysql, rows)
    agent = rig.agent("mirror")
    agent.once()
    runs: dict[str, Callable[[], float]] = {
        "`python -c pass`": lambda: seconds("-c", "pass"),
        "`--help`": lambda: seconds("-m", "binsync", "--help"),
        "`run --once`, nothing to do": lambda: agent.once().whole_seconds,
    }
    (baseline, bare), *medians = ((name, statistics.median(run() for _ in range(STARTS))) for name, run in runs.items())
    rig.confirm("mirror", rows)
    for name, median in medians:
        yield Result("start-up", name, note=f"{median:.2f} s", baselines=[(f"{baseline}: {bare:.3f} s", bare / median)])


def sizing(rig: Rig, rows: int) -> Iterator[Result]:
    """An agent with two lanes: at rest, and then while MySQL inserts as fast as it can."""
    rig.reset()
    agent = rig.agent(*OUTPUTS)
    with agent.running(), ThreadPoolExecutor(1) as pool:
        progress("sizing: idle")
        processes = processes_of(agent)
        started = samples(processes)
        time.sleep(IDLE_SECONDS)
        history = [samples(processes)]

        def insert() -> None:
            LISTINGS.insert(rig.mysql, rows)
            agent.wait()

        progress("sizing: busy")
        inserted = pool.submit(insert)
        while not inserted.done():
            time.sleep(SAMPLE_SECONDS)
            history.append(samples(processes))
        inserted.result()
    for output in OUTPUTS:
        rig.confirm(output, rows)
    for name in processes:
        idle, peak = history[0][name], Sample(*map(max, *(each[name] for each in history)))
        share = (idle.cpu_seconds - started[name].cpu_seconds) / IDLE_SECONDS
        yield Result(name, "idle", 0, Usage(megabytes=idle.rss), f"{share:.2%} of a core, {described(idle)}")
        spent = peak.cpu_seconds - idle.cpu_seconds if name in LANES else 0
        yield Result(name, "busy", rows, Usage(lane_cpu_seconds=spent, megabytes=peak.rss), described(peak))


def soak(rig: Rig, minutes: float) -> Iterator[Result]:
    """Rows come, change and go. The second tenth of the time is compared with the last."""
    rig.reset()
    LISTINGS.insert(rig.mysql, SOAK_ROWS)
    agent = rig.agent(*OUTPUTS)
    history: list[dict[str, Sample]] = []
    copied = ", ".join(list(LISTINGS.columns)[2:])
    with agent.running(), rig.mysql.connect(DATABASE) as connection:
        progress(f"soak: for {minutes:g} minutes")
        processes, started = processes_of(agent), time.monotonic()
        for n in itertools.count():
            if (elapsed := time.monotonic() - started) >= len(history) * SOAK_SAMPLE_SECONDS:
                history.append(samples(processes))
            if elapsed > minutes * 60:
                break
            new = SOAK_ROWS + n
            connection.query(f"INSERT INTO listings SELECT {new}, -1, {copied} FROM samples WHERE id = {n % SAMPLES}")
            connection.query(f"UPDATE listings SET revision = revision + 1 WHERE id = {n % SOAK_ROWS}")
            connection.query(f"DELETE FROM listings WHERE id = {new - 1} AND revision = -1")
            time.sleep(SOAK_WRITE_SECONDS)
    agent.require_streamed(backfills=len(OUTPUTS))
    agent.call("verify")  # It fails if it finds a difference.
    tenth = max(1, len(history) // 10)
    for name in processes:
        parts = history[tenth : 2 * tenth], history[-tenth:]
        early, late = (Sample(*map(max, zip(*(each[name] for each in part), strict=True))) for part in parts)
        note = f"early {described(early)}; late {described(late)}"
        growth = [(f"early: {early.rss:.1f} MB", late.rss / early.rss)]
        yield Result(f"soak: {name}", f"{minutes:g} minutes", 3 * n, Usage(megabytes=late.rss), note, growth)


def processes_of(agent: Agent) -> dict[str, int]:
    config, found = load(agent.config), {}
    for name, lane in LANES.items():
        with contextlib.closing(open_sink(config, LaneId(lane))) as sink:
            lease = sink.state.load().lease
            assert lease
            found[name] = lease.pid
    return found | {"supervisor": int(figures(Path(f"/proc/{found[name]}/status"))["PPid"])}


def samples(processes: dict[str, int]) -> dict[str, Sample]:
    return {name: sample(Path(f"/proc/{pid}")) for name, pid in processes.items()}


def sample(process: Path) -> Sample:
    ticks = sum(map(int, (process / "stat").read_text().rpartition(")")[2].split()[11:13]))
    kilobytes, sockets = figures(process / "smaps_rollup"), 0
    for file in (process / "fd").iterdir():
        with contextlib.suppress(FileNotFoundError):  # It was closed meanwhile.
            sockets += os.readlink(file).startswith("socket:")
    return Sample(ticks / os.sysconf("SC_CLK_TCK"), int(kilobytes["Rss"]) / 1024, int(kilobytes["Pss"]) / 1024, sockets)


def figures(file: Path) -> dict[str, str]:
    lines = map(str.split, file.read_text().splitlines())
    return {words[0].removesuffix(":"): words[1] for words in lines if len(words) > 1}


def described(sample: Sample) -> str:
    return f"PSS {sample.pss:.0f} MB, {sample.sockets} connections"
