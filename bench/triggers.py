"""`capture: triggers`, without a binlog: its delay, its rate, its idle queries, and its cost to a writer."""

import json
import random
import re
import statistics
import time
from collections.abc import Iterator

from bench import latency, workload
from bench.agent import Agent
from bench.report import Result, Usage, progress
from bench.rig import Rig, rule, source
from bench.shapes import Sysbench
from bench.workload import LISTINGS
from binsync.sandbox import MysqlServer

# A writer's cost depends on its commits, so these reach the disk, as they do by default.
DURABLE = ("--skip-log-bin", "--innodb-flush-log-at-trx-commit=1", "--innodb-flush-method=fsync")
COMMITS, LONGEST_REST = 200, 0.1  # Commits come at random, so that they don't keep step with the lane's rounds.
IDLE_SECONDS, RUN_SECONDS, RUNS, THREADS = 5, 4, 3, 4


def triggers(rig: Rig, rows: int) -> Iterator[Result]:
    with MysqlServer("8.4", DURABLE, buffer_pool="1G", thrifty=False) as mysql:
        workload.create(mysql)
        LISTINGS.create(mysql)
        rig.empty_sinks()
        agents = {output: agent_for(rig, mysql, "listings", output) for output in ("mirror", "invalidate")}
        set_up(mysql, agents["mirror"])
        yield from catch_up(rig, mysql, agents, rows)
        yield from follow(rig, mysql, agents["invalidate"], round(max(COMMITS * rig.warmth, 10)))
        yield from writer_cost(
            mysql, agent_for(rig, mysql, "sbtest1", "mirror"), max(round(RUN_SECONDS * rig.warmth), 1)
        )


def agent_for(rig: Rig, mysql: MysqlServer, table: str, output: str) -> Agent:
    return rig.configured(f"triggers-{table}-{output}", {table: rule(table, output)}, source(mysql), capture="triggers")


def set_up(mysql: MysqlServer, agent: Agent, *options: str) -> None:
    agent.call("triggers", "--json", *options)
    for statement in json.loads(agent.output.read_text())["statements"]:
        mysql.sql(statement)


def catch_up(rig: Rig, mysql: MysqlServer, agents: dict[str, Agent], rows: int) -> Iterator[Result]:
    for agent in agents.values():
        agent.once()
    mysql.sql("SET GLOBAL innodb_flush_log_at_trx_commit = 0")  # Writing these isn't timed.
    for revision, (load, count, write) in enumerate(LISTINGS.loads(rows)):
        progress(f"triggers: {load}")
        write(mysql)
        rig.cache_pages(count)
        for output, agent in agents.items():
            usage = agent.once()
            agent.require_streamed()
            rig.confirm(output, count, revision)
            yield Result(f"triggers: {output}", load, count, usage)
    mysql.sql("SET GLOBAL innodb_flush_log_at_trx_commit = 1")


def follow(rig: Rig, mysql: MysqlServer, agent: Agent, commits: int) -> Iterator[Result]:
    def questions() -> int:
        return int(mysql.sql("SHOW GLOBAL STATUS LIKE 'Questions'")[0][1])

    progress("triggers: delay")
    chance = random.Random(0)
    with agent.running() as usage:
        note = latency.delays(rig, mysql, [chance.uniform(0, LONGEST_REST) for _ in range(commits)])
        before = questions()
        time.sleep(IDLE_SECONDS)
        idle = (questions() - before) / IDLE_SECONDS
    yield Result("triggers: delay", "commit to delete", commits, Usage(megabytes=usage.megabytes), note)
    yield Result("triggers: idle", "one lane, one table", note=f"{idle:.0f} queries a second")


def writer_cost(mysql: MysqlServer, agent: Agent, seconds: int) -> Iterator[Result]:
    """No lane reads meanwhile, since it would share the cores."""
    sysbench = Sysbench({})
    sysbench.create(mysql)
    rates: dict[str, dict[bool, list[float]]] = {
        test: {False: [], True: []} for test in ("oltp_write_only", "oltp_update_index")
    }
    for _ in range(RUNS):
        for has_triggers in False, True:
            progress(f"triggers: sysbench {'with' if has_triggers else 'without'} them")
            set_up(mysql, agent, *["--drop"] * (not has_triggers))
            for test, found in rates.items():
                report = sysbench.run(mysql, f"--threads={THREADS}", f"--time={seconds}", "run", test=test)
                found[has_triggers].append(float(re.findall(r"transactions: +\d+ +\(([\d.]+)", report)[0]))
    for test, found in rates.items():
        without, with_them = (statistics.median(each) for each in found.values())
        note = f"{without:,.0f} transactions a second without, {with_them:,.0f} with: {with_them / without - 1:+.0%}"
        yield Result("triggers: writer", f"{test}, {THREADS} threads", note=note)
