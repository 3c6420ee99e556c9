"""A batch as plain operations, each on one key, so that it can be split among primaries. No I/O."""

import random
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, TypeVar

from binsync.model.batch import KEYSPACE, Batch
from binsync.model.forms import ANY_MEMBER, MEMBER_PREFIXES, Form, key_of, tagged_form
from binsync.sinks.redis.sorting import by_kind

JITTER = 0.1  # A ttl is cut by up to this share, so that keys written together don't expire together.
STEPS = ("store", "delete", "remove", "invalidate", "letters")  # Those that no form names.
MEMBER_KINDS = ("set", "zset", "highest")
DATA_KINDS = ("string", "hash", *MEMBER_KINDS)

Owner = TypeVar("Owner", bound=Hashable)
Item = tuple[Any, ...]  # An address, and then what write.lua takes for that form.


@dataclass(slots=True)
class Operations:
    clock: int = 0
    stored: list[Any] = field(default_factory=list)  # Keys and plain documents, in turn.
    deleted: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)  # Addresses of members.
    stale: Collection[str] = ()
    formed: dict[Form, list[Item]] = field(default_factory=dict)
    letters: list[Item] = field(default_factory=list)
    shares: list["Operations"] | None = field(default=None, init=False)  # If it was cut ahead. `replace` drops them.

    @classmethod
    def of(cls, batch: Batch, clock: int) -> "Operations":
        writes = batch.writes[KEYSPACE]
        if not (writes or batch.signals or batch.events or batch.failures):
            return cls(clock, stale=batch.stale)
        stored, deleted, tagged = by_kind(writes)
        whole = cls(clock, stored, deleted, stale=batch.stale.difference(writes) if writes else batch.stale)
        if ANY_MEMBER in "".join(deleted):
            whole.removed = [address for address in deleted if address.startswith(MEMBER_PREFIXES)]
            whole.deleted = [key for key in deleted if not key.startswith(MEMBER_PREFIXES)]
        whole.formed = {(form := tagged_form(tag)): items(form, pairs) for tag, pairs in tagged.items()}
        whole.formed |= {form: [(key,) for key in keys.difference(writes)] for form, keys in batch.signals.items()}
        whole.formed |= batch.events  # Last, so that write.lua tests their keys as the other steps leave them.
        letters = (each.filed(clock) for each in batch.letters())
        whole.letters = [(letter.entry, letter.encode()) for letter in letters]
        return whole

    @classmethod
    def joined(cls, parts: Sequence["Operations"]) -> "Operations":
        """Each stream's entries keep their order, and the streams stay last."""
        whole = cls(max(part.clock for part in parts), stale=[key for part in parts for key in part.stale])
        for part in parts:
            whole.stored += part.stored
            whole.deleted += part.deleted
            whole.removed += part.removed
            whole.letters += part.letters
        formed = (pair for part in parts for pair in part.formed.items())
        for form, entries in sorted(formed, key=lambda pair: pair[0].kind == "stream"):
            whole.formed.setdefault(form, []).extend(entries)
        return whole

    def split(self, owner: Callable[[str], Owner]) -> dict[Owner, "Operations"]:
        """By what `owner` says of each key. A dead letter goes with the key whose next write clears it."""
        parts: defaultdict[Owner, Operations] = defaultdict(lambda: Operations(self.clock))
        stale: defaultdict[Owner, list[str]] = defaultdict(list)
        for key in self.stale:
            stale[owner(key)].append(key)
        for each, keys in stale.items():
            parts[each].stale = keys
        for key, document in zip(self.stored[::2], self.stored[1::2], strict=True):
            parts[owner(key)].stored += key, document
        for key in self.deleted:
            parts[owner(key)].deleted.append(key)
        for address in self.removed:
            parts[owner(key_of(address))].removed.append(address)
        for form, formed in self.formed.items():
            for item in formed:
                parts[owner(key_of(item[0]))].formed.setdefault(form, []).append(item)
        for letter in self.letters:
            parts[owner(key_of(letter[0]))].letters.append(letter)
        return dict(parts)

    def needs_room(self) -> bool:
        """Counters, second deletes and streams are bounded, so they go on in a full server."""
        return bool(self.stored or self.letters or (self.formed and any(it.kind in DATA_KINDS for it in self.formed)))

    def shed(self) -> "Operations":
        """For a full server: an entry that can't be written is removed, so that it isn't left stale."""
        deleted, removed = [*self.deleted, *self.stored[::2]], list(self.removed)
        for form, formed in self.formed.items():
            if form.kind in DATA_KINDS and form.kind != "set":
                (removed if form.kind in MEMBER_KINDS else deleted).extend(item[0] for item in formed)
        kept = {form: formed for form, formed in self.formed.items() if form.kind not in DATA_KINDS}
        return replace(self, stored=[], deleted=deleted, removed=removed, formed=kept, letters=[])

    def arguments(self) -> list[Any]:
        """In sections. Each has the name of a step in write.lua, a rule, an amount, a count, and so many arguments."""
        flat: list[Any] = []
        letters = self.letters and [*chain.from_iterable(self.letters)]
        plain: tuple[Collection[Any], ...] = self.stored, self.deleted, self.removed, self.stale, letters
        for step, given in zip(STEPS, plain, strict=True):
            if given:
                flat += step, "", 0, len(given)
                flat += given
        for form, formed in self.formed.items():
            if given := [*chain.from_iterable(formed)]:
                flat += form.kind, form.rule, form.amount, len(given)
                flat += given
        return flat


def items(form: Form, pairs: list[Any]) -> list[Item]:
    if form.kind not in ("string", "hash"):
        return pairs
    return [(address, payload, form.amount and lifetime(form)) for address, payload in pairs]


def lifetime(form: Form) -> int:
    return form.amount - int(form.amount * JITTER * random.random())
