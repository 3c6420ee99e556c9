"""The commands that help to write a config."""

from enum import StrEnum
from typing import Annotated

import typer

from binsync.cli.options import DEFAULT_FILE, File, Json, load
from binsync.cli.terminal import write_utf8

app = typer.Typer()

URL_HELP = "mysql://USER@HOST:3306/DATABASE, with the password in $MYSQL_PASSWORD or in the URL."
TABLE_HELP = "Only these tables get a rule; `*` is a wildcard. May be repeated."
INVALIDATE_HELP = "Redis keys to delete when a row changes, as in 'products=product:{id}'. May be repeated."


class SinkKind(StrEnum):
    redis = "redis"
    opensearch = "opensearch"


@app.command(epilog="Example: binsync init mysql://binsync@db:3306/shop --table 'product*'")
def init(
    url: Annotated[str, typer.Argument(metavar="URL", help=URL_HELP)],
    file: File = DEFAULT_FILE,
    tables: Annotated[list[str] | None, typer.Option("--table", metavar="PATTERN", help=TABLE_HELP)] = None,
    redis: Annotated[str | None, typer.Option(metavar="URL", help="By default $REDIS_URL, else localhost.")] = None,
    opensearch: Annotated[
        str | None, typer.Option(metavar="URL", help="By default $OPENSEARCH_URL, else localhost.")
    ] = None,
    invalidate: Annotated[list[str] | None, typer.Option(metavar="TABLE=TEMPLATE", help=INVALIDATE_HELP)] = None,
    only: Annotated[SinkKind | None, typer.Option(help="Leave out the other sink.")] = None,
    to_output: Annotated[bool, typer.Option("--print", help="Print the config, and write no file.")] = False,
) -> None:
    """Write a first config from a database's schema. It holds no password, and overwrites no file."""
    from binsync.cli.init.command import init

    sink_urls = {"opensearch": opensearch, "redis": redis}
    init(url, None if to_output else file, tables or [], sink_urls, only, invalidate or [])


@app.command(epilog="Example: binsync triggers | mysql -u root -p")
def triggers(
    file: File = DEFAULT_FILE,
    shard: Annotated[str | None, typer.Option(metavar="NAME", help="Which of the config's shards.")] = None,
    drop: Annotated[bool, typer.Option("--drop", help="Print the SQL that removes it all.")] = False,
    json: Json = False,
) -> None:
    """Print the SQL that makes the change table and its triggers, for `capture: triggers`. Runs none of it."""
    from binsync.admin.triggers import trigger_statements
    from binsync.cli.sql_scripts import print_statements

    print_statements(trigger_statements(load(file), shard, drop), json)


@app.command(epilog="Example: binsync schema > binsync.schema.json")
def schema() -> None:
    """Print the config's JSON Schema, for editors."""
    from binsync.config.json_schema import schema_text

    write_utf8(schema_text())
