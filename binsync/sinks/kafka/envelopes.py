"""From a journal's records to messages in Debezium's envelope. Compiled."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.metadata import version
from typing import NamedTuple

import orjson

from binsync.model.batch import Record
from binsync.model.checkpoint import DeadLetter
from binsync.model.schema import TableName
from binsync.model.values import Key

HEADER = "binsync"
VERSION = f"binsync-{version('binsync')}"
# An event is joined from pieces. These are alike for many, and go before its GTID, before its `row`, and after that.
SOURCE = (
    b',"source":{"version":%b,"connector":"mysql","name":%b,"ts_ms":%d,"snapshot":"%b","db":%b,"sequence":null,'
    b'"ts_us":%d,"ts_ns":%d,"table":%b,"server_id":0,"gtid":'
)
POSITION = b',"file":"","pos":%d,"row":'
ENDING = b',"thread":null,"query":null},"transaction":null,"op":"%b","ts_ms":%d,"ts_us":%d,"ts_ns":%d}'
BEFORE, AFTER, NOTHING = b'{"before":', b',"after":', b"null"
ANY_PARTITION = -1

Headers = Sequence[tuple[str, str]]


class Place(NamedTuple):
    """An event's `pos` and `row`. Consumers order by these, and drop repeats by them, so they rise with each change."""

    clock: int
    rows: Iterator[int]


class EventSender:
    """The part of `messages.Sender` that is compiled. A message may take `room` bytes, and `now` is in nanoseconds."""

    def __init__(
        self, produce: Callable[..., None], topic: str, deployment: str, room: int, place: Place, now: int
    ) -> None:
        self.produce, self.topic, self.deployment = produce, topic, deployment
        self.room, self.place, self.now = room, place, now
        self.letters: dict[str, DeadLetter] = {}  # By address.
        self.skipped = 0  # Events. A row's next one clears its letter.
        self.size = 0  # Of the values that were sent.

    def events(self, records: Iterable[Record], snapshot: bytes = b"false", more: Headers = ()) -> None:
        """This is the hot path. With `snapshot`, the rows were read."""
        produce, topic, rows, position = self.produce, self.topic, self.place.rows, POSITION % self.place.clock
        last_subject = last_origin = last_second = None
        source, gtid, signature = b"", b"", ""
        insert = self._ending(b"c" if snapshot == b"false" else b"r")
        update, delete = self._ending(b"u"), self._ending(b"d")
        for subject, address, key, before, after, origin, other_key in records:
            if origin is not last_origin or subject is not last_subject:
                last_origin, (name, second) = origin, origin
                gtid = f'"{name}"'.encode() if name else NOTHING
                if second != last_second or subject is not last_subject:
                    last_subject, last_second = subject, second
                    source, signature = self._source(subject.table, second, snapshot), self._signature(subject.rule)
            row, ending = str(next(rows)).encode(), (update if before else insert) if after else delete
            value = b"".join((BEFORE, before or NOTHING, AFTER, after or NOTHING, source, gtid, position, row, ending))
            headers: list[tuple[str, str | bytes]] = [(HEADER, signature + address)]
            if more:
                headers += more
            size = len(value) + len(key) + len(signature) + 4 * len(address)
            if other_key:
                headers.append(("__debezium.oldkey" if after else "__debezium.newkey", other_key))
                size += len(other_key)
            if size > self.room and self._is_too_large(size):
                if not before or size - len(before) + len(key) > self.room:
                    self._set_aside(subject.rule, subject.table, subject.row_key(address), address, size)
                    self.skipped += 1
                    continue
                value = BEFORE + key + value[len(BEFORE) + len(before) :]  # Better than a consumer that stays stale.
            produce(topic, value, key, ANY_PARTITION, None, None, 0, headers)  # Faster than with a keyword.
            self.size += len(value)
            if not after:
                produce(topic, None, key, ANY_PARTITION, None, None, 0, headers)
            if self.letters:
                self.letters.pop(address, None)

    def _source(self, table: TableName, second: int, snapshot: bytes) -> bytes:
        ours, name, database, own = map(orjson.dumps, (VERSION, self.deployment, *table))
        return SOURCE % (ours, name, second * 10**3, snapshot, database, second * 10**6, second * 10**9, own)

    def _ending(self, operation: bytes) -> bytes:
        return ENDING % (operation, self.now // 1_000_000, self.now // 1000, self.now)

    def _signature(self, rule: str) -> str:
        raise NotImplementedError

    def _is_too_large(self, size: int) -> bool:
        raise NotImplementedError

    def _set_aside(self, rule: str, table: tuple[str, str] | None, key: Key, address: str, size: int) -> None:
        raise NotImplementedError
