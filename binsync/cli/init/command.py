"""From the command line's arguments to the file, and to the commands that come next."""

import contextlib
import os
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from binsync.cli.init.capture import best_capture, pollable
from binsync.cli.init.drafting import Draft, draft
from binsync.cli.init.invalidation import OPTION, Templates, named_templates, require_form
from binsync.cli.init.servers import PASSWORD, Servers, Variable, servers_of, with_product
from binsync.cli.init.survey import Survey, survey
from binsync.cli.init.writing import SCHEMA_FILE, config_text, is_loadable
from binsync.cli.options import DEFAULT_FILE
from binsync.cli.terminal import printable, write_utf8
from binsync.config.faults import Fault, blamed, shown
from binsync.config.json_schema import schema_text
from binsync.config.tables import table_pattern
from binsync.errors import ConfigError, Problem, Refused
from binsync.model.collation import Dialect
from binsync.model.schema import SYSTEM_SCHEMAS, TableName, suggestion
from binsync.model.wording import counted
from binsync.source.server.catalog import Catalog
from binsync.source.server.collations import ServerDialect
from binsync.source.server.session import MysqlError, Session

INCLUDES_PER_RULE = (12, 4, 0)  # Fewer, until the file is within the loader's limits.
MOST_LISTED = 8
TAKEN = "it exists already, and init overwrites nothing", "name another with -c FILE, or use --print"


def init(
    url: str,
    file: Path | None,
    patterns: Sequence[str],
    sink_urls: Mapping[str, str | None],
    only: str | None,
    invalidate: Sequence[str] = (),
) -> None:
    """With no file, the config is printed."""
    servers = servers_of(url, sink_urls, only)
    require_form(invalidate, "redis" in servers.sinks)
    if file and os.path.lexists(file):
        raise ConfigError([Problem(str(file), *TAKEN)])
    with connect(servers) as session:
        found = survey(session, database_of(session))
        wanted = chosen(found, patterns)
        templates = named_templates(invalidate, found, wanted)
        capture, reason = best_capture(session, found, templates)
        servers = replace(with_product(servers, sink_urls.get("opensearch")), capture=capture, capture_reason=reason)
        found = pollable(found) if capture == "poll" else found
        text, drafted = compose(servers, found, wanted, templates, ServerDialect(session), bool(file))
    if file:
        save(text, file)
    else:
        write_utf8(text)
    print(printable("\n".join(report(servers, drafted, file))), file=sys.stdout if file else sys.stderr)


def connect(servers: Servers) -> Session:
    try:
        return Session(servers.address)
    except MysqlError as error:
        login = f"correct the URL's user, and give the password in the URL or as `export {PASSWORD}=...`"
        fix = login if error.is_misconfigured else "correct the URL, or start the server"
        raise Refused([Problem("URL", str(error), fix)]) from None


def database_of(session: Session) -> str:
    """As the server spells it."""
    wanted, fold = session.address.database, str.lower if Catalog(session).ignores_case else str
    visible: list[str] = [name for (name,) in session.query("SHOW DATABASES") if name not in SYSTEM_SCHEMAS]
    if found := next((name for name in visible if fold(name) == fold(wanted)), None):
        return found
    cause = f"the account sees no database {shown(wanted)} with tables to follow{suggestion(wanted, visible)}"
    fix = f"end the URL with one of {listed(visible)}, or grant" if visible else "create it, or grant"
    raise ConfigError([Problem("URL", cause, f"{fix} the account SELECT on it")])


def chosen(found: Survey, patterns: Sequence[str]) -> list[TableName]:
    names, wanted = sorted([*found.tables, *found.unusable]), set()
    if not names:
        fix = "create them first, or grant the account SELECT on them"
        raise ConfigError([Problem("URL", f"the account sees no tables in {shown(found.database)}", fix)])
    for text in patterns:
        with blamed("--table"):
            pattern = table_pattern(text, found.database)
            if not (matching := [name for name in names if pattern.matches(name, found.ignores_case)]):
                near = suggestion(text, (name.table for name in names))
                cause = f"no table of {shown(found.database)} matches {shown(text)}{near}"
                raise Fault(cause, "name one of its tables, or a pattern such as 'order*'")
        wanted.update(matching)
    return sorted(wanted) or names


def compose(
    servers: Servers,
    found: Survey,
    wanted: Sequence[TableName],
    templates: Templates,
    dialect: Dialect,
    has_schema: bool,
) -> tuple[str, Draft]:
    for most_includes in INCLUDES_PER_RULE:
        drafted = draft(found, wanted, servers.sinks, templates, dialect, most_includes)
        if not drafted.rules:
            reasons = list(drafted.skipped.items())[:MOST_LISTED]
            raise ConfigError(Problem(shown(table), f"it can have no rule: {reason}") for table, reason in reasons)
        if is_loadable(text := config_text(servers, drafted, has_schema), drafted):
            return text, drafted
    cause = f"rules for {len(wanted):,} tables are more than one config may hold"
    raise ConfigError([Problem("URL", cause, "choose among them with --table PATTERN")])


def save(text: str, file: Path) -> None:
    try:
        with file.open("x", encoding="utf-8") as config:
            config.write(text)
        with contextlib.suppress(FileExistsError), (file.parent / SCHEMA_FILE).open("x", encoding="utf-8") as schema:
            schema.write(schema_text())
    except OSError as error:
        cause = f"can't write it: {error.strerror}"
        raise ConfigError([Problem(str(error.filename or file), cause, TAKEN[1])]) from None


def report(servers: Servers, drafted: Draft, file: Path | None) -> Iterator[str]:
    active, commented = drafted.active_count, len(drafted.rules) - drafted.active_count
    rules = counted(active, "rule") + f" and {commented:,} commented out" * bool(commented)
    yield f"Wrote {rules} to {file}. {SCHEMA_FILE} beside it is for editors." if file else f"Printed {rules}."
    if servers.capture_reason:
        yield f"  {servers.capture_reason}"
    if drafted.secrets:
        yield f"  Left out as likely secrets: {listed(drafted.secrets)}."
    if drafted.skipped:
        yield f"  No rule, for reasons given at the config's end: {listed(list(drafted.skipped))}."
    if drafted.unindexed:
        yield f"  No index, for reasons given in their rules: {listed(drafted.unindexed)}."
    if guessing := [name for name, rule in drafted.rules.items() if rule.proposed]:
        yield f"  Joins that no foreign key declares are proposed in comments, for: {listed(guessing)}."
    for kind, section in servers.sinks.items():
        if isinstance(url := section.get(kind), Variable):
            at = f"${url.name}" if os.environ.get(url.name) else f"{url.default}, unless you set {url.name}"
            yield f"  The {kind} sink is at {at}."
    if servers.is_product_guessed:
        yield "  The search server didn't say what it is, so it is taken for OpenSearch. `binsync check` will tell."
    if drafted.templates:
        yield f"  The first run deletes all keys in Redis that fit {listed(drafted.templates)}."
    elif "redis" in servers.sinks:
        yield f"  Nothing in Redis is deleted until you uncomment an `invalidate` line, or name keys with {OPTION}."
    yield "\nNext:" if file else f"\nNext, with it saved as {DEFAULT_FILE}:"
    if not active:
        yield "  # Under `rules`, uncomment a line, and change its template to the keys that your application caches."
    for name in servers.pending():
        yield f"  export {name}='...'  # The password from the URL, without %-encoding. The config doesn't hold it."
    option = f" -c {shlex.quote(str(file))}" if file and file != DEFAULT_FILE else ""
    if servers.capture == "triggers":
        yield f"  binsync triggers{option} | {client(servers)}  # Or as another account that may create triggers."
    yield f"  binsync check{option}"
    yield f"  binsync run{option}"


def client(servers: Servers) -> str:
    return f"mysql -h {shlex.quote(servers.address.host)} -P {servers.address.port} -u root -p"


def listed(names: Sequence[str]) -> str:
    rest = f" and {len(names) - MOST_LISTED:,} more" if len(names) > MOST_LISTED else ""
    return ", ".join(map(shown, names[:MOST_LISTED])) + rest
