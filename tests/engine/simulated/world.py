"""A real lane between the source and the sink of tests/memory, and the application that uses both."""

import json
from dataclasses import dataclass, field
from random import Random

from binsync.config import kinds
from binsync.config.model import Config
from binsync.engine.monitoring.activity import Activity
from binsync.engine.runtime.lane import Lane
from binsync.engine.runtime.task import Task
from binsync.model.checkpoint import Request
from binsync.model.job_requests import Scope
from binsync.model.lane_id import LaneId
from binsync.model.schema import ForeignKey, TableName
from tests.engine.simulated.scheduling import take_over_scheduling
from tests.mapping.bound import number, table, text
from tests.memory.database import DATABASE, Database
from tests.memory.script import Script
from tests.memory.sink import Keyspace, MemoryKind, MemorySection
from tests.memory.source import MemorySource

LANE = LaneId("cache")
CACHED = ("brand", "item")
LONGEST_RUN = 120  # Seconds, by the simulated clock.
OF_BRAND = ForeignKey(
    TableName(DATABASE, "item"), ("brand_id",), TableName(DATABASE, "brand"), ("id",), "CASCADE", "RESTRICT"
)
TABLES = [
    table(text("name"), name="brand"),
    table(number("brand_id"), number("price"), text("note"), name="item", foreign_keys=(OF_BRAND,)),
    table(text("name"), name="audit"),  # No rule follows it.
]


def rule(name, fields, start="sweep", **options):
    mirror, cache = {"string": f"{name}:{{id}}"}, {"invalidate": f"page:{name}:{{id}}", "start": start}
    return {"table": name, "fields": fields, "to": [{"sink": LANE.sink} | each for each in (mirror, cache)], **options}


def pages(name, *keys):
    return {f"page:{name}:{key}" for key in keys}


@dataclass
class Cost:
    rows_read: int = 0
    invalidated: set = field(default_factory=set)
    repairs: dict = field(default_factory=dict)  # By rule: the CauseKind and the Scope of its last.


def scope_of(cause):
    return Scope.DATA if cause.spares_cache else Scope.FIRST_START if cause.first_start else Scope.EVERYTHING


class World:
    """Item N is of brand 1 if N is odd, and else of brand 2."""

    def __init__(self, monkeypatch, seed=0, items=6):
        self.monkeypatch, self.random = monkeypatch, Random(seed)
        self.clock = take_over_scheduling(monkeypatch, self.random)
        self.script, self.db = Script(), Database()
        self.source, self.sink = MemorySource(self.db, self.script, self.random, self.clock.wait), Keyspace(self.script)
        self.kind = MemoryKind(self.sink)
        self.rules = {"brand": rule("brand", ["id", "name"]), "item": rule("item", ["id", "price"])}
        with self.db.transaction():
            for each in TABLES:
                self.db.create(each)
            for key in 1, 2:
                self.db.put("brand", key, name=f"brand {key}")
            for key in range(1, items + 1):
                self.db.put("item", key, brand_id=2 - key % 2, price=key)
        self.browse()

    def browse(self):
        """The application caches a page for each row that has none."""
        for name in CACHED:
            for key, row in self.db.visible.rows[name].items():
                self.sink.cache.setdefault(f"page:{name}:{key}", row)

    def run(self, action=None, **options):
        """As `binsync run --once` in a new process, or as the command that leaves this request."""
        config, request = self._config(), action and Request(id=action, action=action, **options)
        self.db.rows_read, self.sink.invalidated, self.sink.repairs, self.sink.is_cut_off = 0, set(), [], False
        self.clock.deadline = self.clock.now + LONGEST_RUN
        with self.monkeypatch.context() as patch:
            patch.setitem(kinds.installed(), "memory", self.kind)
            Lane(Task(config, [LANE], True, request), LANE, self.source, self.clock, Activity(config.rules)).run()
        return self.cost()

    def end_lease(self):
        """After a crash. A next lane on the same machine sees that the process is gone, and needn't wait."""
        self.sink.state.lease = None

    def cost(self):
        """Of the last run, even if that failed."""
        repairs = {name: (cause.kind, scope_of(cause)) for name, cause in self.sink.repairs}
        return Cost(self.db.rows_read, self.sink.invalidated, repairs)

    def documents(self):
        return {key: json.loads(body) for key, body in self.sink.documents.items()}

    def expected(self, keeps=lambda name, row: True):
        """For rules whose fields are bare columns. `keeps` stands for their `where`."""
        return {
            f"{name}:{key}": {column: row[column] for column in (row if "*" in each["fields"] else each["fields"])}
            for name, each in self.rules.items()
            if "fields" in each
            for key, row in self.db.rows(name).items()
            if keeps(name, row)
        }

    def stale_pages(self):
        rows = {f"page:{name}:{key}": row for name in CACHED for key, row in self.db.rows(name).items()}
        return {key for key, row in self.sink.cache.items() if row != rows.get(key)}

    def assert_right(self, **options):
        assert self.script.is_played()
        assert self.documents() == self.expected(**options)
        assert not self.stale_pages()

    def _config(self):
        """It is validated with a Redis sink: the config's models are built once, and mustn't learn of our kind."""
        source, sinks = {"url": f"mysql://binsync@source.invalid/{DATABASE}"}, {"redis": "redis://sink.invalid"}
        config = Config.model_validate({"source": source, "sinks": {LANE.sink: sinks}, "rules": self.rules})
        return config.model_copy(update={"sinks": {LANE.sink: MemorySection(state="store"), "store": MemorySection()}})
