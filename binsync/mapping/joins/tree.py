"""A rule's includes, resolved against the catalog."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from binsync.config.model import Include
from binsync.errors import Unfit
from binsync.mapping.expressions import Expression, compile_condition, compile_field
from binsync.mapping.fields import UNFIT_FOR_KEYS, Path, compile_fields, located, require_free_name
from binsync.mapping.joins.edges import Edge, edge_between, foreign_key_joins, has_column
from binsync.mapping.joins.filters import filter_of
from binsync.model.child_queries import Filter
from binsync.model.collation import Dialect
from binsync.model.schema import Table, TableName

ORDER_TERM = re.compile(r"\s*(?:`((?:[^`]|``)+)`|([^\s,`()]+))(?:\s+(ASC|DESC))?\s*(?:,|$)", re.IGNORECASE)

Loader = Callable[[str], Table]  # By the name in the config. Raises Unfit.
LinkFinder = Callable[[TableName, TableName], Sequence[str]]  # The tables that refer to both.


@dataclass(frozen=True)
class Join:
    name: str
    path: str  # Unique within the rule.
    kind: Literal["one", "many", "count"]
    edges: tuple[Edge, ...]  # Two with a link table.
    when: Expression | None
    link_where: Expression | None
    where: Expression | None
    fields: tuple[Expression, ...]
    value: Expression | None
    key: Expression | None
    order: tuple[tuple[str, bool], ...]  # Columns, and whether each descends.
    limit: int | None
    nested: bool
    any_column: bool  # Every column of the table counts, also one that is added later.
    joins: tuple["Join", ...]
    filter: Filter | None = None  # `where` for MySQL; None if only binsync can apply it.
    link_filter: Filter | None = None

    @property
    def table(self) -> Table:
        return self.edges[-1].child

    def outputs(self) -> list[Expression]:
        return [*self.fields, *filter(None, [self.value, self.key])]


def parent_columns(joins: Sequence[Join]) -> list[str]:
    """What a table's includes need of its rows."""
    conditions = (column for join in joins if join.when for column in join.when.columns)
    return [*(column for join in joins for column in join.edges[0].parent_columns), *conditions]


def walk(joins: Sequence[Join], above: tuple[Edge, ...] = ()) -> Iterator[tuple[Join, tuple[Edge, ...]]]:
    """Each include, with the edges from the rule's table down to its own."""
    for join in joins:
        yield join, above + join.edges
        yield from walk(join.joins, above + join.edges)


@dataclass(frozen=True)
class JoinBinder:
    load: Loader
    dialect: Dialect
    find_links: LinkFinder
    spelled_by_table: bool = False

    def bind(
        self, parent: Table, includes: Mapping[str, Include], beside: Sequence[Expression], at: Path = ()
    ) -> tuple[Join, ...]:
        joins = []
        for name, include in includes.items():
            path = (*at, "include", name)
            with located(*path):
                require_free_name(name, beside)
                joins.append(self._join(parent, name, include, path))
        return tuple(joins)

    def _join(self, parent: Table, name: str, include: Include, at: Path) -> Join:
        with located(*at, include.kind):
            table = self.load(include.table)
        through = include.through
        edges: tuple[Edge, ...]
        with located(*at, "through" if through else "join"):
            if through:
                link = self.load(through.table)
                first = edge_between(parent, link, through.from_, "from", self.dialect)
                edges = first, edge_between(link, table, through.to, "to", self.dialect)
            else:
                if not (include.join or foreign_key_joins(parent, table)):
                    self._refuse_if_linked(parent, table)
                edges = (edge_between(parent, table, include.join, "join", self.dialect),)
        shows_nothing = not (include.fields or include.value or include.include or include.count)
        texts = ["*"] if shows_nothing else include.fields or ()
        fields = compile_fields(texts, table, self.dialect, at, self.spelled_by_table)
        key = self._bare(include.key, table, (*at, "key"))
        with located(*at, "key"):
            if key and key.result.kind in UNFIT_FOR_KEYS:
                raise Unfit(f"a {key.result.kind.name} can't name an object's member; use a text or a number")
        with located(*at, "order_by"):
            order = order_of(include.order_by or "", table, edges[0].child if through else None)
        return Join(
            name=name,
            path=repr(at[1::2]),
            kind=include.kind,
            edges=edges,
            when=self._condition(include.when, parent, (*at, "when")),
            link_where=self._condition(through.where if through else None, edges[0].child, (*at, "through", "where")),
            where=self._condition(include.where, table, (*at, "where")),
            fields=tuple(fields),
            value=self._bare(include.value, table, (*at, "value")),
            key=key,
            order=() if include.count else order,
            limit=1 if include.one else include.limit,
            nested=include.nested,
            any_column=shows_nothing or "*" in (include.fields or ()),
            joins=self.bind(table, include.include, fields, at),
            filter=filter_of(include.where, table),
            link_filter=filter_of(through.where if through else None, edges[0].child),
        )

    def _refuse_if_linked(self, parent: Table, table: Table) -> None:
        if links := self.find_links(parent.name, table.name):
            ways = " or ".join(f"through: {name}" for name in links)
            raise Unfit(f"no foreign key links {parent.name} and {table.name}, but a link table does; add {ways}")

    def _condition(self, sql: str | None, table: Table, at: Path) -> Expression | None:
        with located(*at):
            return compile_condition(sql, table, self.dialect) if sql else None

    def _bare(self, sql: str | None, table: Table, at: Path) -> Expression | None:
        with located(*at):
            return compile_field(sql, table, self.dialect, unnamed=True) if sql else None


def order_of(text: str, table: Table, link: Table | None) -> tuple[tuple[str, bool], ...]:
    """Ties go by the table's key, so that a list is the same whenever it is built."""
    if ORDER_TERM.sub("", text):
        raise Unfit("`order_by` takes columns, each with ASC or DESC if you like, as in `price DESC, name`")
    terms = [(quoted.replace("``", "`") or plain, direction) for quoted, plain, direction in ORDER_TERM.findall(text)]
    for name, _ in terms:
        if link and not has_column(table, name) and has_column(link, name.removeprefix(f"{link.name.table}.")):
            raise Unfit(
                f"`{name}` is a column of the link table {link.name}, and `order_by` takes only those of {table.name}; "
                f"write many: {link.name.table} in place of `through`, and include one: {table.name.table} in it"
            )
    order = {table.column(name).name: direction.upper() == "DESC" for name, direction in terms}
    sortable = [column.name for column in table.columns if column.kind not in UNFIT_FOR_KEYS]
    if unsortable := [name for name in order if name not in sortable]:
        raise Unfit(f"a list can't be ordered by `{unsortable[0]}`; use a text, a number or a date")
    return (*order.items(), *((name, False) for name in table.key or sortable if name not in order))
