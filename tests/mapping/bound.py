"""Rules bound to tables that no server has."""

from binsync.config.model import Rule
from binsync.mapping.foreign_keys.references import Links
from binsync.mapping.projection import Projection
from binsync.mapping.rendering import Stamp
from binsync.model.batch import Batch
from binsync.model.collation import Collation
from binsync.model.schema import Column, Kind, Table, TableName
from binsync.sinks.opensearch.kind import SearchBinder
from binsync.sinks.redis.binding import RedisBinder


class Dialect:
    mariadb = rounds_quotients = False

    def collation(self, name):
        return Collation(name, pads=True)


def number(name, **options):
    return Column(name, Kind.INTEGER, **{"size": 4} | options)


def text(name, **options):
    return Column(name, Kind.TEXT, **{"size": 40, "collation": "utf8mb4_bin", "sql_type": "varchar"} | options)


def table(*columns, name="t", key=("id",), unique=(), foreign_keys=()):
    return Table(TableName("shop", name), (number("id", nullable=False), *columns), key, (key, *unique), foreign_keys)


class EitherBinder(RedisBinder, SearchBinder):
    def add_output(self, number, output):
        (SearchBinder if output.target else RedisBinder).add_output(self, number, output)


def bind(table, *outputs, name="rule", fields="*", is_pattern=False, **options):
    rule = Rule(table="t", fields=fields, to=[{"sink": "sink"} | output for output in outputs], **options)
    return EitherBinder(name, rule, table, is_pattern, Dialect()).bind("sink", None, ".")


def project(*bindings):
    return Projection(bindings[0].table, bindings, Stamp("shop"), Links())


def row_of(projection, values):
    return None if values is None else tuple(map(values.get, projection.columns))


def applied(projection, *changes):
    """Each change is two dicts, or None for one. An old row holds only what the decoder would give."""
    batch, rows = Batch(), [(row_of(projection, old), row_of(projection, new)) for old, new in changes]
    projection.apply([(old and old[: projection.old_count], new) for old, new in rows], batch)
    return batch
