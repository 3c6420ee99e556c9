"""Sets of transactions, by GTID. They are the binlog's Offset.

A MySQL origin is "uuid" or "uuid:tag". MariaDB's is "domain-server", and as its GTIDs are positions, holding
"0-1-7" means holding every number up to 7 from that origin. So it is with a place (see places.py).

MariaDB's numbers may go back, as when a session sets gtid_seq_no. Its position in a domain is the GTID that it logged
last, not the highest. So where a domain has several origins, the text repeats the last: "0-1-9,0-2-7,0-2-7".
"""

import functools
import re
import struct
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import compress, filterfalse
from operator import ne

from binsync.source.server.places import MARK, Place, is_place

Span = tuple[int, int]  # First and last number.

MARIADB_GTID = re.compile(r"(\d+-\d+)-(\d+)")
SPAN = re.compile(r"(\d+)(?:-(\d+))?")
TAG = re.compile(r"[a-z_][a-z0-9_]{0,31}")


@dataclass(frozen=True, slots=True)
class GtidSet:
    spans: Mapping[str, tuple[Span, ...]] = field(default_factory=dict)
    # By MariaDB's domain, the origin that logged last, if that is known.
    lasts: Mapping[str, str] = field(default_factory=dict, compare=False)
    # What an origin had reached before its numbers went back. A reader that has passed a position stays past it.
    peaks: Mapping[str, int] = field(default_factory=dict, compare=False)
    # Each origin's text, in order, once the set was printed. A set that is made from this one prints only what differs.
    texts: dict[str, str] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def parse(cls, text: str) -> "GtidSet":
        """Raises ValueError for text that neither server would print."""
        found: list[tuple[str, Span]] = []
        for part in filter(None, "".join(text.lower().split()).split(",")):
            found += members_of(part)
        if len(found) > 1 and any(is_place(origin) for origin, _ in found):
            raise ValueError("a place stands alone")
        repeated = [origin for (origin, _), count in Counter(found).items() if count > 1 and is_mariadb(origin)]
        return cls(cls()._merged(found), {domain_of(origin): origin for origin in repeated})

    @classmethod
    def at(cls, place: Place) -> "GtidSet":
        origin, span = place.member()
        return cls({origin: (span,)})

    @property
    def place(self) -> Place | None:
        """A set that has one has nothing else."""
        origin = next(iter(self.spans), "")
        return Place.of(origin, self.top(origin)) if is_place(origin) else None

    def plus(self, additions: Iterable[tuple[str, Span]]) -> "GtidSet":
        """The set after these were logged, in this order."""
        additions = list(additions)
        if len(additions) == 1:  # Nearly always, they go on from a server's last transaction.
            ((origin, (first, last)),) = additions
            if (held := self.spans.get(origin)) and held[-1][1] + 1 == first and not is_mariadb(origin):
                return self.replaced({origin: (*held[:-1], (held[-1][0], last))})
        spans, lasts, peaks = self._merged(additions), dict(self.lasts), dict(self.peaks)
        for origin, span in dict(additions).items():
            if is_mariadb(origin) and span[1] < (highest := spans[origin][-1][1]):
                spans[origin], peaks[origin] = (span,), max(highest, peaks.get(origin, 0))
        lasts.update((domain_of(origin), origin) for origin, _ in additions if is_mariadb(origin))
        return GtidSet(spans, lasts, peaks, self._texts_with(spans, dict(additions)))

    def replaced(self, changed: Mapping[str, tuple[Span, ...]]) -> "GtidSet":
        """With these of MySQL's origins as they are given."""
        return GtidSet({**self.spans, **changed}, self.lasts, self.peaks, self._texts_with(changed, changed))

    def _texts_with(self, spans: Mapping[str, tuple[Span, ...]], origins: Iterable[str]) -> dict[str, str]:
        texts = self.texts.copy()
        for origin in origins:
            if origin not in texts:
                return {}
            texts[origin] = text_of(origin, spans[origin])
        return texts

    def __or__(self, other: "GtidSet") -> "GtidSet":
        lasts = dict(self.lasts)
        for domain, (number, origin) in other.domain_ends().items():
            if not self.holds(origin, (1, number)):
                lasts.pop(domain, None)
                if domain in other.lasts:
                    lasts[domain] = origin
        return GtidSet(self._merged(other.members()), lasts, self.peaks)

    def members(self) -> Iterator[tuple[str, Span]]:
        return ((origin, span) for origin, spans in self.spans.items() for span in spans)

    def _merged(self, additions: Iterable[tuple[str, Span]]) -> dict[str, tuple[Span, ...]]:
        added: dict[str, list[Span]] = {}
        for origin, span in additions:
            added.setdefault(origin, []).append(span)
        merged = {origin: merge([*self.spans.get(origin, ()), *spans]) for origin, spans in added.items()}
        return {**self.spans, **merged}

    def covers(self, other: "GtidSet") -> bool:
        return all(map(self._holds_all, self._differing(other)))

    def unheld(self, other: "GtidSet") -> "GtidSet":
        """All that the other has of each origin which this set doesn't cover."""
        return GtidSet(dict(filterfalse(self._holds_all, self._differing(other))))

    def _differing(self, other: "GtidSet") -> Iterator[tuple[str, tuple[Span, ...]]]:
        # Most origins are former servers, and alike in both. They are passed over without a look from Python.
        return compress(other.spans.items(), map(ne, other.spans.values(), map(self.spans.get, other.spans)))

    def _holds_all(self, member: tuple[str, tuple[Span, ...]]) -> bool:
        origin, spans = member
        if spans[-1][1] > self.top(origin) and not self.peaks:  # As when a lane asks of its newest commit.
            return False
        return all(self.holds(origin, span) for span in spans)

    def holds(self, origin: str, span: Span) -> bool:
        if span[1] <= self.peaks.get(origin, 0):
            return True
        return any(first <= span[0] and span[1] <= last for first, last in self.spans.get(origin, ()))

    def top(self, origin: str) -> int:
        return self.spans[origin][-1][1] if origin in self.spans else 0

    def is_related(self, other: "GtidSet") -> bool:
        return not self.spans.keys().isdisjoint(other.spans)

    def behind(self, other: "GtidSet") -> int:
        """How many of the other's transactions this set lacks. Of a place, it only tells whether there are any."""
        return int(not self.covers(other)) if other.place else (self | other).size() - self.size()

    def count_behind(self, other: "GtidSet") -> int | None:
        return None if other.place and not self.covers(other) else self.behind(other)

    def size(self) -> int:
        numbered = (spans for origin, spans in self.spans.items() if not is_mariadb(origin))
        mysql = sum(last - first + 1 for spans in numbered for first, last in spans)
        return mysql + sum(self.highest().values())

    def highest(self) -> dict[str, int]:
        """The highest number in each of MariaDB's domains."""
        numbers = ((max(span[1], self.peaks.get(origin, 0)), origin) for origin, span in self.members())
        return {domain_of(origin): number for number, origin in sorted(numbers) if is_mariadb(origin)}

    def domain_ends(self) -> dict[str, tuple[int, str]]:
        """The last number in each of MariaDB's domains, and its origin. The highest stands in where none is known."""
        ends = sorted((spans[-1][1], origin) for origin, spans in self.spans.items() if is_mariadb(origin))
        ends += [(self.spans[origin][-1][1], origin) for origin in self.lasts.values()]
        return {domain_of(origin): (number, origin) for number, origin in ends}

    def has_gone_back(self) -> bool:
        """Whether an origin stands below a number that it had reached."""
        return any(self.spans[origin][-1][1] < peak for origin, peak in self.peaks.items())

    def certain_domains(self) -> set[str]:
        """Those of MariaDB's in which `domain_ends` is no guess."""
        return {domain for domain, count in self._origin_counts().items() if count == 1 or domain in self.lasts}

    def _origin_counts(self) -> Counter[str]:
        return Counter(domain_of(origin) for origin in self.spans if is_mariadb(origin))

    def encode(self) -> str:
        return str(self)

    def packed(self) -> bytes:
        """As COM_BINLOG_DUMP_GTID takes it. Servers before 8.3 know only the form without tags."""
        tagged = any(":" in origin for origin in self.spans)
        parts = [struct.pack("<Q", (1 << 56 | len(self.spans) << 8 | 1) if tagged else len(self.spans))]
        for origin, spans in sorted(self.spans.items()):
            server, _, tag = origin.partition(":")
            parts += [uuid.UUID(server).bytes, bytes([len(tag) << 1]) + tag.encode() if tagged else b""]
            parts += [struct.pack("<Q", len(spans)), *(struct.pack("<QQ", first, last + 1) for first, last in spans)]
        return b"".join(parts)

    def __str__(self) -> str:
        if not (texts := self.texts) and self.spans:  # In one step, as another thread may print the set too.
            texts.update({origin: text_of(origin, spans) for origin, spans in sorted(self.spans.items())})
        if not self.lasts:
            return ",".join(texts.values())
        counts = self._origin_counts()
        repeated = [texts[origin] for domain, origin in sorted(self.lasts.items()) if counts[domain] > 1]
        return ",".join([*texts.values(), *repeated])


def text_of(origin: str, spans: tuple[Span, ...]) -> str:
    if is_mariadb(origin):
        return f"{origin}-{spans[-1][1]}"
    if is_place(origin):
        return str(Place.of(origin, spans[-1][1]))
    for first, last in spans:
        origin += f":{first}" if first == last else f":{first}-{last}"
    return origin


@functools.lru_cache(maxsize=4096)
def members_of(part: str) -> tuple[tuple[str, Span], ...]:
    """Of the text between two commas. That of a former server is the same in each text that is parsed."""
    if position := MARIADB_GTID.fullmatch(part):
        return ((position[1], (1, int(position[2]))),)
    if MARK in part:
        return (Place.parse(part).member(),)
    server, first_word, *words = part.split(":")
    origin = server = str(uuid.UUID(server))
    found = []
    for word in first_word, *words:
        if (span := SPAN.fullmatch(word)) and 0 < int(span[1]) <= int(span[2] or span[1]):
            found.append((origin, (int(span[1]), int(span[2] or span[1]))))
        elif TAG.fullmatch(word):
            origin = f"{server}:{word}"
        else:
            raise ValueError(f"not a range or a tag: {word}")
    return tuple(found)


def is_mariadb(origin: str) -> bool:
    return origin.count("-") == 1


def domain_of(origin: str) -> str:
    return origin.partition("-")[0]


def merge(spans: list[Span]) -> tuple[Span, ...]:
    merged: list[Span] = []
    for first, last in sorted(spans):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(last, merged[-1][1])
        else:
            merged.append((first, last))
    return tuple(merged)
