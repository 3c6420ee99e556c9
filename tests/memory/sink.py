"""A sink of plain keys, for Redis's `string` and `invalidate` outputs.

It is harder on the engine than Redis is: batches may land out of order, and the checkpoint is saved apart from them.
"""

import re

from binsync.config.sections import SinkSection
from binsync.model.batch import KEYSPACE
from binsync.model.checkpoint import DeadLetter
from binsync.sinks.capabilities import Inspects, ReadsBack, Step, Sweeps
from binsync.sinks.contents import Contents
from binsync.sinks.kind import SinkKind
from binsync.sinks.protocol import Opened, Writer, Written
from binsync.sinks.redis.binding import RedisBinder
from binsync.sinks.state_store import StateChanged
from tests.memory.script import Crash, Point
from tests.memory.state import MemoryState, StoredState


class Keyspace:
    """The server. It outlasts the lanes, and notes what they do to it."""

    def __init__(self, script):
        self.script, self.state = script, StoredState()
        self.documents, self.cache = {}, {}  # binsync fills the first, and the application the second.
        self.versions = {}  # Of deleted documents too.
        self.suspects = set()
        self.leader = None
        self.is_cut_off = False  # From a lane that has crashed, whose handlers would otherwise tidy up.
        self.in_flight, self.batch_entries = 1, 4
        self.rejects = lambda body: False
        self.invalidated, self.repairs = set(), []

    def store(self, key, body, version):
        """Unless a newer write has overtaken it. Without a body, it deletes."""
        if version >= self.versions.get(key, 0):
            self.versions[key] = version
            self.suspects.discard(key)
            self.documents.pop(key, None)
            if body:
                self.documents[key] = body

    def invalidate(self, keys):
        for key in self.cache.keys() & keys:
            del self.cache[key]
            self.invalidated.add(key)

    def crash(self):
        self.is_cut_off = True
        raise Crash

    def require_connection(self):
        if self.is_cut_off:
            raise Crash


def fitting(keys, patterns):
    return sorted(key for key in keys if any(re.fullmatch(pattern, key, re.DOTALL) for pattern in patterns))


class MemoryWriter(Writer, Sweeps, ReadsBack, Inspects):
    name = "memory"

    def __init__(self, server):
        self.server, self.in_flight, self.batch_entries = server, server.in_flight, server.batch_entries
        self.owned = {}

    def open(self, owned, checkpoint):
        self.server.leader, self.owned = self, owned
        return Opened()

    def write(self, batch, commit):
        server, letters = self.server, []
        server.script.reach(Point.BEFORE_WRITE)
        self._require_lead()
        for key, body in batch.writes[KEYSPACE].items():
            is_rejected = bool(body) and server.rejects(body)
            server.store(key, None if is_rejected else body, commit.clock)
            letters += [self._letter(key)] if is_rejected else []
        server.invalidate(batch.stale)
        server.script.reach(Point.AFTER_WRITE)
        return Written(letters)

    def prepare(self, job, owned, checkpoint):
        self._require_lead()
        server = self.server
        server.repairs += job.causes.items()
        server.suspects = {key for rule in job.causes for key in fitting(server.documents, owned[rule].mirrored)}
        for rule, cause in job.causes.items():
            spared = owned[rule].spared_at_first if cause.first_start else ()
            if not cause.spares_cache:
                server.invalidate(fitting(server.cache, {*owned[rule].cached}.difference(spared)))
        # A lane that has lost its state doesn't know how far its clock once got.
        return Step(clock=max(server.versions.values(), default=0))

    def sweep(self, job, owned, checkpoint):
        self._require_lead()
        for key in list(self.server.suspects):
            self.server.store(key, None, max(checkpoint.clock, self.server.versions[key]))
        return Step()

    def foreign(self, owned, checkpoint):
        known = [pattern for rule in checkpoint.rules.values() for pattern in rule.mirrored] if checkpoint else []
        others = self.server.documents.keys() - fitting(self.server.documents, known)
        return {rule: "its keys exist already" for rule, each in owned.items() if fitting(others, each.mirrored)}

    def contents(self, owned, known, spared):
        return MemoryContents(self.server.documents, owned, spared)

    def rejections(self, target, writes, checkpoint):
        return {key: "rejected" for key, body in writes.items() if body and self.server.rejects(body)}

    def close(self):
        pass

    def _require_lead(self):
        self.server.require_connection()
        if self.server.leader is not self:
            raise StateChanged

    def _letter(self, key):
        """A plain key's document has no stamp, so the row's key is taken from the end of its own."""
        rule = next(rule for rule, each in self.owned.items() if fitting([key], each.mirrored))
        row = (key.rpartition(":")[2],)
        return DeadLetter(rule=rule, table=None, key=row, target=KEYSPACE, entry=key, reason="rejected")


class MemoryContents(Contents):
    def __init__(self, documents, owned, spared):
        self.documents, self.owned, self.spared = documents, owned, spared

    def read(self, target, address):
        return self.documents.get(address)

    def entries(self, rules, sample):
        keys = self.documents.keys() - fitting(self.documents, self.spared)
        return ((rule, KEYSPACE, fitting(keys, self.owned[rule].mirrored)[:sample]) for rule in rules)


class MemorySection(SinkSection):
    pass


class MemoryKind(SinkKind):
    section, binder = MemorySection, RedisBinder

    def __init__(self, server):
        self.server, self.outputs = server, {}

    def writer(self, section, config, lane):
        return MemoryWriter(self.server)

    def state_store(self, section, config, lane):
        return MemoryState(self.server)
