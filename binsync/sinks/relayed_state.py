"""`state: SINK` for a sink that keeps state itself.

That sink goes on saving a copy with its data: the copy fences former leaders, and goes back when the data does. So a
lane resumes from the copy while there is one, and from the store once it is evicted or flushed. Adding, changing or
removing `state` therefore costs nothing.
"""

import itertools
import json
import sys
from collections.abc import Collection, Iterator
from dataclasses import replace

from binsync.model.batch import Batch
from binsync.model.checkpoint import DeadLetter, Lease, Request
from binsync.model.job_requests import Repair, Scope
from binsync.model.jobs import CauseKind
from binsync.sinks.capabilities import KeepsState
from binsync.sinks.state_store import Record, State, StateStore

LETTERS_PER_SAVE = 1000


class RelayedState:
    def __init__(self, writer: KeepsState, store: StateStore) -> None:
        self.writer, self.copy, self.store = writer, writer.state, store
        self.is_claimed = False

    def load(self) -> Record:
        stored, copy = self.store.load(), self.copy.load()
        # A process whose config has no `state`, or another, holds only the copy's lease.
        leases = filter(None, [copy.lease, stored.lease])
        both = replace(
            copy,
            lease=max(leases, key=lambda each: each.renewed_at, default=None),
            revision=json.dumps([stored.revision, copy.revision, bool(copy.checkpoint), is_bypassed(stored, copy)]),
        )
        if copy.checkpoint or not (checkpoint := stored.checkpoint):
            return both
        rules = {name: rule for name, rule in checkpoint.rules.items() if rule.definition}
        is_unproven, reason = checkpoint.sink_identity != self.writer.identity(), "the sink lost its copy of the state"
        if is_unproven:
            repair = Repair(rules.keys(), CauseKind.STATE_LOST, reason)
        else:  # It may have been flushed, which leaves no cached key stale.
            repair = Repair([name for name in rules if rules[name].mirrored], CauseKind.STATE_LOST, reason, Scope.DATA)
        checkpoint.skipped, checkpoint.settled = True, False  # The copy may have been one batch further.
        return replace(both, checkpoint=checkpoint, repairs=[repair], is_unproven=is_unproven)

    def claim(self, seen: Record, lease: Lease) -> None:
        in_store, in_copy, has_copy, was_bypassed = json.loads(seen.revision)
        self.store.claim(replace(seen, revision=in_store), lease)
        # A claim may save its checkpoint, and the store's mustn't pass for proof that this server's data is ours.
        self.copy.claim(Record(seen.checkpoint if has_copy else None, revision=in_copy), lease)
        self.is_claimed = True
        if was_bypassed:  # Rows may have been mended since.
            self.store.forget_letters(None, before=sys.maxsize)
        letters = self.copy.letters()  # The last leader may have died between the two saves, or had no store.
        while seen.checkpoint and (page := list(itertools.islice(letters, LETTERS_PER_SAVE))):
            self.store.save(seen.checkpoint.encode(), Batch(), page)

    def renew(self, lease: Lease) -> None:
        self.store.renew(lease)
        self.copy.renew(lease)

    def requests(self) -> list[Request]:
        return list({each.id: each for each in (*self.copy.requests(), *self.store.requests())}.values())

    def post(self, request: Request) -> None:
        self._in_use().post(request)

    def withdraw(self, request: Request) -> None:
        self.copy.withdraw(request)
        self.store.withdraw(request)

    def letters(self) -> Iterator[DeadLetter]:
        return self._in_use().letters()

    def letter_count(self) -> int:
        return self._in_use().letter_count()

    def forget_letters(self, rules: Collection[str] | None, before: int) -> None:
        self.copy.forget_letters(rules, before)
        self.store.forget_letters(rules, before)

    def _in_use(self) -> State:
        """Where the last leader files letters and looks for requests."""
        return self.store if self.is_claimed or not is_bypassed(self.store.load(), self.copy.load()) else self.copy


def is_bypassed(stored: Record, copy: Record) -> bool:
    """Whether the store knows nothing of the last leader: that had no `state`, or another, or the store was flushed."""
    return bool(copy.lease and (not stored.lease or stored.lease.holder != copy.lease.holder))
