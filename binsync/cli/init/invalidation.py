"""The Redis keys of a first config. A start deletes all keys that fit a template, so only the user may name one."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from binsync.cli.init.exposure import Exposed
from binsync.cli.init.naming import table_text
from binsync.cli.init.survey import Survey
from binsync.config.faults import Fault, blamed, shown
from binsync.config.model import Rule
from binsync.errors import ConfigError, Problem, Unfit
from binsync.model.collation import Dialect
from binsync.model.schema import Table, TableName, suggestion
from binsync.sinks.redis.binding import RedisBinder
from binsync.sinks.redis.config import InvalidateOutput, key_template
from binsync.source.binlog.rows import require_decodable

OPTION = "--invalidate"
FORM = f"write TABLE=TEMPLATE, as in {OPTION} 'products=product:{{id}}'"

Templates = Mapping[TableName, list[str]]


def require_form(arguments: Sequence[str], has_redis: bool) -> None:
    """What can be told before MySQL is asked."""
    with blamed(OPTION):
        for argument in arguments:
            if not has_redis:
                raise Fault("--only opensearch leaves Redis out", "remove one of the two options")
            if not all(argument.partition("=")):
                raise Fault(f"{shown(argument)} doesn't give both a table and a template", FORM)


def named_templates(arguments: Sequence[str], survey: Survey, wanted: Sequence[TableName]) -> Templates:
    found: defaultdict[TableName, dict[str, None]] = defaultdict(dict)
    with blamed(OPTION):
        for argument in arguments:
            name, template = split(argument, survey)
            if name not in survey.tables or not table_text(name):
                reason = survey.unusable.get(name, "a config can't name it")
                raise Fault(f"{shown(name.table)} can have no rule: {reason}", "name another table")
            if name not in wanted:
                raise Fault(f"--table leaves {shown(name.table)} out", "add a --table for it")
            found[name][key_template(template)] = None
    return {name: list(templates) for name, templates in found.items()}


def split(argument: str, survey: Survey) -> tuple[TableName, str]:
    """A table's name may hold a `=`, and so may a template."""
    fold = str.lower if survey.ignores_case else str
    names = {fold(name.table): name for name in (*survey.tables, *survey.unusable)}
    for at in (at for at, letter in enumerate(argument) if letter == "="):
        if name := names.get(fold(argument[:at])):
            return name, argument[at + 1 :]
    table = argument.partition("=")[0]
    near = suggestion(table, (name.table for name in names.values()))
    raise Fault(f"{shown(survey.database)} has no table {shown(table)}{near}", FORM)


def require_fit(templates: list[str], table: Table, fields: list[str], dialect: Dialect) -> None:
    """As a start would test them."""

    def no_include(_: str) -> Table:
        raise AssertionError("the rule has no includes")

    for template in templates:
        output = InvalidateOutput(sink="cache", invalidate=[template])
        rule = Rule.model_construct(table=table.name.table, fields=fields, to=[output])
        try:
            binding = RedisBinder("", rule, table, False, dialect).bind(output.sink, no_include, "")
            for column in binding.key_columns():
                require_decodable(table.column(column))
        except Unfit as error:
            cause = f"{shown(template)} doesn't fit {shown(table.name.table)}: {error}"
            fix = "correct the template; in it, {COLUMN} stands for that column's value"
            raise ConfigError([Problem(OPTION, cause, fix)]) from None


def guessed_template(own: Exposed, prefix: str) -> str:
    """For a comment only: the application may keep its own data under these keys."""
    parts = [f"{{{own.names[column]}}}" for column in own.table.key] if own.has_key else ["all"]
    return ":".join([prefix, *parts])
