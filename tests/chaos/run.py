"""Rounds of overlapping faults, each followed by a quiet point at which the sinks must equal MySQL.

The seed fixes the faults, their order in the queue and the workload's choices. It can't fix their timing.
"""

import contextlib
import re
import threading
import time
import traceback
from collections import Counter
from random import Random

from binsync.errors import BinsyncError
from tests.chaos import oracle
from tests.chaos.faults import PATIENCE
from tests.chaos.planted import PREFIX, Planted
from tests.chaos.schema import DATABASE, SINKS
from tests.chaos.stage import Stage
from tests.chaos.watcher import Watcher
from tests.chaos.workload import Workload
from tests.faults import in_background

SHORTEST_ROUND = 50
PACE = 0.5  # Seconds between the starts of two faults, at least.
PROBLEMS_SHOWN = 30


def deal(random, count, faults, may_wipe):
    """Every other round forces no reconcile, which would hide an earlier mistake. The first has each kind.

    There the faults that may wipe the cache come last, after a quiet point of their own, as they excuse any lost key.
    """
    rounds, size = [], max(SHORTEST_ROUND, len(faults))
    for first in range(0, count, size):
        allowed = [fault for fault in faults if len(rounds) % 2 == 0 or not fault.forces_reconcile]
        certain = [] if rounds else random.sample(faults, len(faults))
        drawn = random.choices(allowed, [fault.weight for fault in allowed], k=size)
        rounds.append([*certain, *drawn][: min(size, count - first)])
    parts = ([it for it in each if (it.kind in may_wipe) == wipes] for each in rounds[:1] for wipes in (False, True))
    return [*filter(None, parts), *rounds[1:]]


class Run:
    def __init__(self, seed, folder, source):
        self.seed, self.folder, self.random = seed, folder, Random(seed)
        self.source, self.stage = source, Stage()
        self.journal, self.problems = [], []
        self.inflicted, self.compared = Counter(), 0
        self.started = time.monotonic()

    def play(self, count, kinds=()):
        """Whether binsync kept its guarantees. With `kinds`, it inflicts only those."""
        chosen = [fault for fault in self.source.faults if not kinds or fault.kind in kinds]
        with self.stage, contextlib.ExitStack() as threads:
            self.stage.open(self.folder, self.source)
            self.workload, self.watcher = Workload(self.stage, Random(self.seed)), Watcher(self.stage, self.report)
            self.planted = Planted(self.stage.redis)
            stop = threading.Event()
            for job in [self.workload.run], *([self.watcher.watch, sink] for sink in SINKS):
                threads.callback(in_background(self._guarded, *job, stop).join, 10)
            threads.callback(stop.set)
            for faults in [[], *deal(self.random, count, chosen, self.source.may_wipe)]:
                self._inflict(faults)
                if not self.problems:
                    self._guarded(self._quiet_point)
                if self.problems:
                    break
                print(f"{self.clock()} clean after {self.inflicted.total()} faults", flush=True)
        return not self.problems

    def clock(self):
        return f"{time.strftime('%H:%M:%S', time.gmtime())} {time.monotonic() - self.started:6.1f}s"

    def report(self, problem):
        self.problems.append(f"{self.clock()} {problem}")

    def _guarded(self, function, *arguments):
        try:
            function(*arguments)
        except BinsyncError as error:
            self.report(str(error))
        except Exception:
            self.report(traceback.format_exc())

    def _inflict(self, faults):
        queue, active = [(fault, Random(self.random.random())) for fault in faults], {}
        while active or (queue and not self.problems):
            active = {thread: needs for thread, needs in active.items() if thread.is_alive()}
            taken = {need for needs in active.values() for need in needs}
            for fault, random in () if self.problems else queue:
                if taken.isdisjoint(fault.needs):
                    queue.remove((fault, random))
                    active[in_background(self._guarded, self._inflict_one, fault, random)] = fault.needs
                    time.sleep(PACE)
                    break
                taken.update(fault.needs)  # So that one which needs much isn't overtaken for ever.
            time.sleep(0.02)

    def _inflict_one(self, fault, random):
        self.journal.append(f"{self.clock()} {fault.kind}")
        self.inflicted[fault.kind] += 1
        if fault.kind in self.source.may_wipe:
            self.planted.excuse()
        if table := dict(self.source.may_wipe_table).get(fault.kind):
            self.planted.excuse(table)
        fault.inflict(self, random)
        self.journal.append(f"{self.clock()}     over: {fault.kind}")

    def _quiet_point(self):
        stage = self.stage
        stage.search_front.bulks.clear()
        with self.workload.held(), stage.primary.connect(DATABASE) as connection:
            self.journal.append(f"{self.clock()} quiet point")
            if PREFIX in self.planted.excused:  # Its rows may be lost, which would wipe the cache in the next round.
                self.workload.commit_prepared()
            stage.agents[0].wait(timeout=PATIENCE)
            reread = stage.rereads("cache")
            differences, compared = oracle.compare(connection, stage.caches, stage.search, reread, self.source)
            lines, count = stage.web.compare(connection, may_go_back=any("with loss" in it for it in self.inflicted))
            differences, compared = differences + lines, compared + count
            differences += self.planted.problems(connection.cursor())
            differences += self.source.problems(stage, connection)
            for table in self.source.doubted(stage):
                self.planted.excuse(table)
        self.compared += compared
        for problem in [*differences, *(f"a lane stopped: {event}" for event in stage.events("stopped"))]:
            self.report(problem)
        if any(agent.processes[-1].poll() is not None or "Traceback" in agent.log for agent in stage.agents):
            self.report("an agent ended by itself, or printed a traceback")

    def summary(self):
        tables = {
            "faults": self.inflicted,
            "steps of the workload": self.workload.done,
            "reconciles of a rule": Counter(event["cause"] for event in self.stage.events("reconciling")),
            "narrower repairs": Counter(
                re.sub("tenant_[0-9]+", "tenant_*", event["cause"]) for event in self.stage.events("repaired")
            ),
            "starts of workers": Counter(event["lane"] for event in self.stage.events("workers started")),
            "workers given up": Counter(event["cause"] for event in self.stage.events("going on without workers")),
            "cached keys checked": self.planted.checked,
            "readings of a counter": self.watcher.readings,
        }
        lines = []
        for title, counts in tables.items():
            lines += [f"{counts.total():,} {title}", *(f"  {count:7,}  {name}" for name, count in counts.most_common())]
        verdict = "FAILED" if self.problems else "clean"
        seconds = time.monotonic() - self.started
        outcome = f"{verdict}; {self.compared:,} entries compared in {seconds:.0f} s"
        return "\n".join([*lines, f"{self.source.name}, seed {self.seed}: {outcome}"])

    def failure(self):
        last = f"seed {self.seed}: {len(self.problems)} problems; the agents' logs are in {self.folder}"
        first = " ".join(self.problems[0].split())  # A long report may be cut to its two ends.
        return "\n".join([first, *self.journal, "", *self.problems[:PROBLEMS_SHOWN], f"{last}; the first: {first}"])
