"""What MySQL says that a sink should hold, read and rendered as a backfill would."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from binsync.batch import Address, Batch, entry_name
from binsync.checkpoint import Checkpoint, Position
from binsync.engine.footprints import rule_states
from binsync.engine.outbox import Outbox
from binsync.engine.plan import Plan
from binsync.engine.reading import Reader
from binsync.engine.tables import Matching
from binsync.forms import MEMBER_PREFIXES
from binsync.mapping.binding import Binding, Documents
from binsync.mapping.inversion import Inverse, Opaque
from binsync.mapping.projection import Projection
from binsync.mapping.references import key_at
from binsync.mapping.rendering import Stamp
from binsync.sinks.protocol import Sink
from binsync.source.server import Server
from binsync.values import Key, Row

CHUNK_ROWS = 2000


@dataclass(frozen=True)
class Claim:
    """A row gives an entry."""

    binding: Binding
    key: Key | None
    address: Address
    body: bytes


class Expectation:
    def __init__(self, plan: Plan, server: Server, sink: Sink) -> None:
        self.plan, self.server = plan, server
        # The engine's parts work through an outbox. This one is never flushed, and its checkpoint never saved.
        checkpoint = Checkpoint(server=server.id, position=Position(gtids=str(plan.as_of)), rules=rule_states(plan))
        self.reader = Reader(plan, Outbox(sink, server, checkpoint), Stamp(plan.config.name))

    def bindings(self, rules: Collection[str]) -> list[Binding]:
        return [each for rule in rules for each in self.plan.bindings.get(rule, ()) if each.documents]

    def projection(self, binding: Binding) -> Projection:
        return self.reader.projection(binding.table.name, binding.name)

    def chunks(self, binding: Binding, matching: Matching | None = None) -> Iterator[list[Row]]:
        after = None
        while True:
            chunk = self.reader.read(self.projection(binding), after, CHUNK_ROWS, matching)
            yield chunk.rows
            if (after := chunk.next) is None:
                return

    def render(self, binding: Binding, rows: Sequence[Row]) -> Batch:
        batch = Batch()
        self.projection(binding).copy(rows, batch)
        self.reader.census.keep_highest(self.projection(binding), rows, batch)
        return batch

    def claims(self, target: str, addresses: Collection[Address]) -> Iterator[list[Claim]]:
        """The rows that give these entries now, under any of the lane's rules: an entry may pass between them."""
        if self.reader.census.givers:
            yield [
                Claim(binding, key, at, body) for at, (binding, key, body) in self.reader.census.find(addresses).items()
            ]
            addresses = {address for address in addresses if not address.startswith(MEMBER_PREFIXES)}
        for binding in self.bindings(self.plan.rules if addresses else ()):
            places = self.projection(binding).key_places
            for output in (output for output in binding.documents if output.target == target):
                if output.form and output.routing:
                    continue
                for rows in self._candidates(binding, output, addresses):
                    yield [
                        Claim(binding, key_at(row, places), address, body)
                        for row in rows
                        for address, body in self.render(binding, [row]).writes[target].items()
                        if address in addresses and body is not None
                    ]

    def _candidates(self, binding: Binding, output: Documents, addresses: Collection[Address]) -> Iterator[list[Row]]:
        inverse = Inverse(output.address, binding.table)
        try:
            keys = inverse.keys(map(entry_name, addresses))
        except Opaque:
            yield from self.chunks(binding)
            return
        for first in range(0, len(keys), CHUNK_ROWS):
            yield from self.chunks(binding, (inverse.columns, keys[first : first + CHUNK_ROWS]))
