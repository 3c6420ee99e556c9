"""The StateStore of a Keyspace. The checkpoint and the lease are kept encoded, as in a real one."""

import itertools
from dataclasses import dataclass, field

from binsync.model.checkpoint import Checkpoint, Lease
from binsync.sinks.state_store import Record, StateChanged
from tests.memory.script import Point

revisions = map(str, itertools.count())


@dataclass
class StoredState:
    """Give the Keyspace a new one to lose its state."""

    checkpoint: str | None = None
    lease: str | None = None
    revision: str = ""
    requests: dict = field(default_factory=dict)
    letters: dict = field(default_factory=dict)


class MemoryState:
    def __init__(self, server):
        self.server, self.revision = server, None

    @property
    def stored(self):
        self.server.require_connection()
        return self.server.state

    def load(self):
        checkpoint, lease = self.stored.checkpoint, self.stored.lease
        return Record(checkpoint and Checkpoint.decode(checkpoint), lease and Lease.decode(lease), self.stored.revision)

    def claim(self, seen, lease):
        self.revision = seen.revision
        self.renew(lease)

    def renew(self, lease):
        self._revised().lease = lease.encode()

    def save(self, checkpoint, batch, letters):
        stored = self._revised()
        for entry in batch.entries():
            stored.letters.pop(entry, None)
        stored.letters |= {(letter.target, letter.entry): letter for letter in letters}
        stored.checkpoint = checkpoint
        self.server.script.reach(Point.AFTER_SAVE)

    def requests(self):
        return list(self.stored.requests.values())

    def post(self, request):
        self.stored.requests[request.id] = request

    def withdraw(self, request):
        self.stored.requests.pop(request.id, None)

    def letters(self):
        return iter(list(self.stored.letters.values()))

    def letter_count(self):
        return len(self.stored.letters)

    def forget_letters(self, rules, before):
        letters = self._revised().letters
        for entry, letter in list(letters.items()):
            if letter.clock < before and (rules is None or letter.rule in rules):
                del letters[entry]

    def may_evict(self):
        return False

    def close(self):
        pass

    def _revised(self):
        if self.stored.revision != self.revision:
            raise StateChanged
        self.stored.revision = self.revision = next(revisions)
        return self.stored
