"""Generated functions from a row to a key or a document. Users' text enters them only as constants."""

import ast
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from types import FunctionType
from typing import Any

import orjson

from binsync.errors import RowError
from binsync.generated import rebound
from binsync.mapping.binding import Binding, BoundTemplate, Documents
from binsync.mapping.computed import python_renderer
from binsync.mapping.expressions import Expression
from binsync.mapping.expressions.dates import offset_adder
from binsync.mapping.foreign_keys.references import Links
from binsync.mapping.prerendering import Prerendering
from binsync.mapping.templates import id_part
from binsync.mapping.wide_objects import WIDE, filled
from binsync.model import wildcards
from binsync.model.batch import STAMP, STAMP_MEMBER
from binsync.model.json_templates import object_template
from binsync.model.schema import Kind
from binsync.model.values import DUMP_OPTIONS, Row, dump, key_text, plain

Renderer = Callable[[Row], Any]
FORMATS_ITSELF = (Kind.INTEGER, Kind.BIT, Kind.YEAR, Kind.DECIMAL, Kind.TEXT, Kind.ENUM, Kind.TIME)
RESERVED = "binsync:"
ROW_ERRORS = (RowError, orjson.JSONEncodeError)


@dataclass(slots=True)
class Stamp:
    """What every indexed document says of its writer."""

    deployment: str
    epoch: int = 0


def owner(deployment: str, rule: str) -> str:
    return f"{deployment}/{rule}"


def null_id() -> None:
    raise RowError("the document's id needs a value that is NULL")


def unreserved(key: str | None) -> str | None:
    if key and key.startswith(RESERVED):
        raise RowError(f"the key would start with `{RESERVED}`, where binsync keeps its own state")
    return key


class Function:
    """Collects what one lambda of a row refers to."""

    def __init__(self, positions: Mapping[str, int], readable: bool = False) -> None:
        self.positions = positions
        self.decimal = Decimal if readable else orjson.Fragment  # Only a transform needs to look inside one.
        self.names: dict[str, Any] = {"key_text": key_text, "id_part": id_part, "null_id": null_id}
        self.temporaries = 0

    def refer(self, thing: Any) -> str:
        self.names[name := f"given{len(self.names)}"] = thing
        return name

    def value(self, expression: Expression) -> str:
        if expression.bare:
            return f"row[{self.positions[expression.bare]}]"
        return f"{self.refer(expression.bind(self.positions))}(row)"

    def tested(self, expression: Expression) -> tuple[str, str]:
        """A test that the value isn't NULL, and the name under which the test leaves it."""
        self.temporaries += 1
        return f"(value{self.temporaries} := {self.value(expression)}) is not None", f"value{self.temporaries}"

    def text(self, template: BoundTemplate, otherwise: str = "None") -> str:
        parts = [template.texts[0] and f"{{{self.refer(template.texts[0])}}}"]
        tests: list[str] = []
        for value, text in zip(template.values, template.texts[1:], strict=True):
            test, name = self.tested(value) if value.result.nullable else ("", self.value(value))
            piece = name if value.result.kind in FORMATS_ITSELF else f"key_text({name})"
            piece = f"{self.refer(wildcards.literal)}(str({piece}))" if template.wild else piece
            parts += [f"{{id_part(str({piece}))}}" if template.escaped else f"{{{piece}}}"]
            parts += [text and f"{{{self.refer(text)}}}"]
            tests += filter(None, [test])
        joined = f"f'{''.join(parts)}'"
        return f"({joined} if {' and '.join(tests)} else {otherwise})" if tests else joined

    def plain_key(self, template: BoundTemplate) -> str:
        text = self.text(template)
        return f"{self.refer(unreserved)}({text})" if RESERVED.startswith(template.texts[0]) else text

    def shown(self, expression: Expression) -> str:
        """In a document. A key or an id has the plain value."""
        value = self.value(expression)
        return f"{self.refer(offset_adder(expression.zone))}({value})" if expression.zone else value

    def json(self, expression: Expression) -> str:
        if expression.result.kind is not Kind.DECIMAL:
            return self.shown(expression)
        test, name = self.tested(expression)
        return f"({self.refer(self.decimal)}({name}) if {test} else None)"

    def object(self, fields: Sequence[Expression], *more: str) -> str:
        if WIDE <= len(template := dict.fromkeys(each.result.name for each in fields)) == len(fields):
            values = ", ".join(map(self.json, fields))
            members = f"{self.refer(filled)}({self.refer(template)}, ({values}))"
            return f"({members} | {self.object((), *more)})" if more else members
        return f"{{{', '.join([*(f'{self.refer(each.result.name)}: {self.json(each)}' for each in fields), *more])}}}"

    def raw(self, columns: Sequence[str]) -> str:
        return f"({''.join(f'row[{self.positions[name]}], ' for name in columns)})"

    def filtered(self, body: str, where: Expression | None) -> str:
        return f"({body} if {self.refer(where.bind(self.positions))}(row) else None)" if where else body

    def build(self, body: str) -> Renderer:
        texts = tuple((name, text) for name, text in self.names.items() if isinstance(text, str))
        return rebound(compiled(body, texts), self.names)


@functools.lru_cache(maxsize=128)
def compiled(body: str, texts: tuple[tuple[str, str], ...]) -> FunctionType:
    """Tables that are alike, and a table whose plan is made anew, ask for the same code again."""
    tree = InlineTexts(dict(texts)).visit(ast.parse(f"lambda row: {body}", mode="eval"))
    function: FunctionType = eval(compile(tree, "<rule>", "eval"))
    return function


class InlineTexts(ast.NodeTransformer):
    """Constants are faster than globals, as a dict's keys above all."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self.texts = texts

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.copy_location(ast.Constant(self.texts[node.id]), node) if node.id in self.texts else node


def key_renderer(template: BoundTemplate, where: Expression | None, positions: Mapping[str, int]) -> Renderer:
    """None where the row gives no key."""
    function = Function(positions)
    return function.build(function.filtered(function.plain_key(template), where))


def address_renderer(output: Documents, where: Expression | None, positions: Mapping[str, int]) -> Renderer:
    function = Function(positions)
    address = function.text(output.address, "null_id()") if output.target else function.plain_key(output.address)
    if output.routing:
        address = f"(({address}, routing) if (routing := {function.text(output.routing)}) else {address})"
    return function.build(function.filtered(address, where))


def document_renderer(
    binding: Binding,
    positions: Mapping[str, int],
    stamp: Stamp | None,
    links: Links,
    included_at: int | None,
    prerendering: Prerendering | None = None,
) -> Renderer:
    """`included_at` is where a row holds what the rule's includes gave it."""
    function = Function(positions, readable=binding.runs_python)
    included = [] if included_at is None else [f"**row[{included_at}].fields()"]
    tokens = "" if included_at is None else f"row[{included_at}].tokens"
    stamp_text = stamp_source(function, binding, stamp, links, tokens) if stamp else ""
    stamped = [f"{function.refer(STAMP)}: {stamp_text}"] if stamp else []
    if python := python_renderer(binding.name, binding.computed, binding.transform):
        render = function.refer(python)
        return function.build(
            f"{render}({function.object(binding.fields, *included)}, {function.object((), *stamped)})"
        )
    document = function.object(binding.fields, *included, *stamped)
    dumps, options = function.refer(orjson.dumps), f"{function.refer(plain)}, {DUMP_OPTIONS}"
    # orjson returns a buffer of 4 KB or more; the copy is what keeps a batch of small documents small.
    from_values = f"b'%b' % {dumps}({document}, {options})"
    template = functools.partial(object_template, end=b"," + STAMP_MEMBER if stamp else b"}")
    place = prerendering.place(binding, template) if prerendering else None
    if place is None:
        return function.build(from_values)
    written = f"row[{place}]"
    if stamp and (form := stamp_form(binding, stamp, links)):
        key = "".join(f", row[{positions[name]}]" for name in binding.table.key)
        written = f"{function.refer(b'%%b%b}' % form)} % ({written}, {function.refer(stamp)}.epoch{key})"
    elif stamp:
        written = f"b''.join(({written}, {dumps}({stamp_text}, {options}), b'}}'))"
    return function.build(prerendered_or(written, from_values))


def prerendered_or(written: str, from_values: str) -> str:
    return f"({written} if row[-1] is ... else {from_values})"


def stamp_source(function: Function, binding: Binding, stamp: Stamp, links: Links, tokens: str) -> str:
    table = binding.table
    key = (
        f"f'{{row[{at}]}}'" if table.column(name).kind in FORMATS_ITSELF else f"key_text(row[{at}])"
        for name in table.key
        for at in [function.positions[name]]
    )
    members = [
        f"'owner': {function.refer(owner(stamp.deployment, binding.name))}",
        f"'epoch': {function.refer(stamp)}.epoch",
        f"'key': [{', '.join(key)}]",
    ]
    if binding.is_pattern:
        members.append(f"'table': {function.refer(list(table.name))}")
    if links.columns() or tokens:
        members.append(f"**{function.refer(links.renderer(function.positions))}(row, {tokens or '()'})")
    return f"{{{', '.join(members)}}}"


def stamp_form(binding: Binding, stamp: Stamp, links: Links) -> bytes | None:
    """The JSON of `stamp_source`, to be given the epoch and the key, if only those numbers vary. It spares a dict."""
    table = binding.table
    columns = map(table.column, table.key)  # Today's key, whose columns may have held NULL when a row was logged.
    if links.columns() or any(each.kind is not Kind.INTEGER or each.nullable for each in columns):
        return None
    name, home = (dump(it).replace(b"%", b"%%") for it in (owner(stamp.deployment, binding.name), [*table.name]))
    key = b",".join([b'"%d"'] * len(table.key))
    return b'{"owner":%b,"epoch":%%d,"key":[%b]%b}' % (name, key, b',"table":%b' % home * binding.is_pattern)


def copied_renderer(binding: Binding, output: Documents, positions: Mapping[str, int]) -> Renderer:
    """The columns that an entry holds as they are. A transform may drop any, and a set's member has none."""
    fields = () if binding.transform or output.is_member else binding.fields
    return columns_renderer([each.bare for each in fields if each.bare], positions)


def columns_renderer(columns: Sequence[str], positions: Mapping[str, int]) -> Renderer:
    function = Function(positions)
    return function.build(function.raw(columns))


def values_renderer(binding: Binding, columns: Sequence[str], positions: Mapping[str, int]) -> Renderer:
    """Something that is equal for two rows only if these columns are. In Python `true` equals `1`; in JSON not."""
    values = (
        f"repr(row[{positions[name]}])" if binding.table.column(name).kind is Kind.JSON else f"row[{positions[name]}]"
        for name in columns
    )
    return Function(positions).build(f"({''.join(f'{value}, ' for value in values)})")
