"""The command line. Each command imports what it needs, so that `--help` answers at once."""

import gc
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from binsync.cli.commands import control, setup, tail
from binsync.cli.options import DEFAULT_FILE, File, Json, Lanes, OneRule, load
from binsync.cli.terminal import printable
from binsync.compiled import is_compiled
from binsync.errors import BinsyncError, ConfigError, Problem, describe_bug, require_linux
from binsync.stdio import prepare_streams

# Without a default for a group's `--help`, typer imports pydantic to check it, which doubles the time to answer.
GROUP_SETTINGS = {"help_option_names": ["-h", "--help"], "default_map": {"help": False}}

app = typer.Typer(
    help="Keeps Redis caches and OpenSearch indices right by following MySQL's binlog.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings=GROUP_SETTINGS,
)
dlq = typer.Typer(
    help="Rows that were set aside, because a sink or an expression rejected them.",
    epilog="Example: binsync dlq list",
    context_settings=GROUP_SETTINGS,
    no_args_is_help=True,
)
app.add_typer(setup.app)
app.add_typer(tail.app)
app.add_typer(control.app)
app.add_typer(dlq, name="dlq")

RuleName = Annotated[str | None, typer.Argument(metavar="[RULE]", help="Only this rule.")]
KEY_HELP = "The row's primary key; the parts of a composite one joined by `:`."
SCHEMA_HELP = "CREATE TABLE statements or a dump, to check the rules against. It implies --offline."
TESTS_HELP = "By default NAME.test.yaml, beside the config NAME.yaml."
DEFAULT_LISTEN = "127.0.0.1:9712"
CONSOLE_LISTEN = "127.0.0.1:9713"
CONSOLE_HELP = f"By default {CONSOLE_LISTEN}, or another port if that is taken."
LISTEN_HELP = f"Where to serve /metrics, /healthz and /readyz, or `off`. By default, {DEFAULT_LISTEN} if it is free."


def print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"binsync {version('binsync')} ({'compiled' if is_compiled() else 'uncompiled'})")
        raise typer.Exit


@app.callback(epilog="Example: binsync run -c shop.yaml")
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


@app.command(epilog="Example: binsync run -c shop.yaml")
def run(
    file: File = DEFAULT_FILE,
    lanes: Lanes = None,
    once: Annotated[bool, typer.Option("--once", help="Stop when all committed so far is applied.")] = False,
    listen: Annotated[str | None, typer.Option(metavar="HOST:PORT", help=LISTEN_HELP)] = None,
) -> None:
    """Copy the rows that the sinks lack, then follow the binlog."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(int(once)))  # Until there are lanes to stop.
    if once and listen not in (None, "off"):
        raise ConfigError([Problem("--listen", "`run --once` serves nothing", "leave one of the two out")])
    from binsync.cli import listening, running

    config = load(file)
    raise typer.Exit(
        running.run(config, lanes, once) if once else listening.serve(config, lanes, listen, DEFAULT_LISTEN)
    )


@app.command(epilog="Example: binsync wait --timeout 30")
def wait(
    file: File = DEFAULT_FILE,
    lanes: Lanes = None,
    gtid: Annotated[str | None, typer.Option(metavar="SET", help="By default, all that is committed now.")] = None,
    timeout: Annotated[float | None, typer.Option(metavar="SECONDS", min=0, help="Then exit with status 1.")] = None,
) -> None:
    """Return once a running agent has applied the source's writes, and they are searchable."""
    from binsync.admin import wait_command

    wait_command.wait(load(file), lanes, gtid, timeout)


@app.command(epilog="Example: binsync check -c shop.yaml")
def check(
    file: File = DEFAULT_FILE,
    offline: Annotated[bool, typer.Option("--offline", help="Only what needs no server and no secret.")] = False,
    schema: Annotated[Path | None, typer.Option(metavar="FILE", help=SCHEMA_HELP)] = None,
    json: Json = False,
) -> None:
    """Test the config against the servers, and print the fix for each problem. Writes nothing."""
    from binsync.cli import reports

    raise typer.Exit(reports.check_offline(file, schema, json) if offline or schema else reports.check(file, json))


@app.command(epilog="Example: binsync test shop.test.yaml -c shop.yaml")
def test(
    tests: Annotated[Path | None, typer.Argument(metavar="[FILE]", help=TESTS_HELP)] = None,
    file: File = DEFAULT_FILE,
    json: Json = False,
) -> None:
    """Run the rules over a file's tables and rows, with no server. The status is 1 unless all is as expected."""
    from binsync.cli import testing

    raise typer.Exit(testing.test(file, tests, json))


@app.command(epilog="Example: binsync status --watch")
def status(
    file: File = DEFAULT_FILE,
    lanes: Lanes = None,
    json: Json = False,
    watch: Annotated[bool, typer.Option("-w", "--watch", help="Keep it up to date, until Ctrl-C.")] = False,
) -> None:
    """Show each lane's and rule's lag, rate, backfill and dead letters, and what it waits for."""
    from binsync.cli import status

    raise typer.Exit((status.watch if watch else status.show)(load(file), lanes, json))


@app.command(epilog="Example: binsync console -c shop.yaml")
def console(
    file: File = DEFAULT_FILE,
    listen: Annotated[str | None, typer.Option(metavar="HOST:PORT", help=CONSOLE_HELP)] = None,
) -> None:
    """Serve the web console, and print the address to open."""
    from binsync.cli import console

    console.serve(file, listen, CONSOLE_LISTEN)


@app.command(epilog="Example: binsync verify product-search --sample 1000")
def verify(
    rule: RuleName = None,
    file: File = DEFAULT_FILE,
    lanes: Lanes = None,
    repair: Annotated[
        bool, typer.Option("--repair", help="Then put the entries right, and delete their cached keys.")
    ] = False,
    sample: Annotated[int | None, typer.Option(metavar="N", min=1, help="About N rows and entries a rule.")] = None,
    json: Json = False,
) -> None:
    """Compare MySQL with the sinks. The status is 1 if an entry is missing, stale or orphaned."""
    from binsync.cli.verify import verify

    raise typer.Exit(verify(load(file), rule, lanes, repair, sample, json))


@app.command(epilog="Example: binsync resync product-search --dry-run")
def resync(
    rule: RuleName = None,
    file: File = DEFAULT_FILE,
    lanes: Lanes = None,
    adopt: Annotated[bool, typer.Option("--adopt", help="Take over indices and keys that exist already.")] = False,
    allow_deletes: Annotated[
        bool, typer.Option("--allow-deletes", help="Apply an edit that was refused for what it would remove.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what it would do.")] = False,
    json: Json = False,
) -> None:
    """Copy the rows again, delete the entries that have no row, and delete all of the rule's cached keys."""
    from binsync.cli import reports, running

    config = load(file)
    if dry_run:
        raise typer.Exit(reports.dry_run(config, rule, lanes, adopt, allow_deletes, json))
    raise typer.Exit(running.resync(config, rule, lanes, adopt, allow_deletes))


@app.command(epilog="Example: binsync demo --keep")
def demo(
    keep: Annotated[
        bool, typer.Option("--keep", help="Then leave it running, with live writes and the console.")
    ] = False,
) -> None:
    """Show binsync at work on a local MySQL, Redis and OpenSearch, which it fetches from conda-forge."""
    require_linux("the demo")
    from binsync.cli.demo import tour

    tour.run(keep)


@app.command(epilog="Example: binsync reindex product-search")
def reindex(
    rule: OneRule,
    file: File = DEFAULT_FILE,
    lanes: Lanes = None,
    rollback: Annotated[bool, typer.Option("--rollback", help="Update the previous index, and go back to it.")] = False,
) -> None:
    """Build a new index beside the live one, and switch the alias to it."""
    from binsync.cli import running

    raise typer.Exit(running.reindex(load(file), rule, lanes, rollback))


@app.command(epilog="Example: binsync preview product-search 123")
def preview(
    rule: OneRule,
    key: Annotated[str | None, typer.Argument(metavar="[KEY]", help=f"{KEY_HELP} By default, a first row.")] = None,
    file: File = DEFAULT_FILE,
    json: Json = False,
) -> None:
    """Print the documents and keys that a row gives. Writes nothing."""
    from binsync.cli import inspection

    raise typer.Exit(inspection.show(load(file), rule, key, compare=False, json=json))


@app.command(epilog="Example: binsync explain product-search 123")
def explain(
    rule: OneRule,
    key: Annotated[str, typer.Argument(metavar="KEY", help=KEY_HELP)],
    file: File = DEFAULT_FILE,
    json: Json = False,
) -> None:
    """Compare one row with its entries in the sinks. The status is 1 if they differ."""
    from binsync.cli import inspection

    raise typer.Exit(inspection.show(load(file), rule, key, compare=True, json=json))


@dlq.command("list", epilog="Example: binsync dlq list --json")
def dlq_list(file: File = DEFAULT_FILE, lanes: Lanes = None, json: Json = False) -> None:
    """List the rows, each with its rule, key and reason."""
    from binsync.cli import reports

    reports.list_dead_letters(load(file), lanes, json)


@dlq.command("retry", epilog="Example: binsync dlq retry")
def dlq_retry(file: File = DEFAULT_FILE, lanes: Lanes = None) -> None:
    """Write the rows again, as MySQL has them now. The status is 1 if any is rejected again."""
    from binsync.cli import running

    raise typer.Exit(running.retry(load(file), lanes))


def main() -> None:
    gc.set_threshold(100_000, 10, 10)  # Neither imports nor rows leave many cycles, so most collections find nothing.
    # Once glibc has seen so large a block freed, it keeps one batch's memory for the next, which spares page faults.
    bytes(8 << 20)
    prepare_streams()
    try:
        app()
    except BinsyncError as error:
        print(printable(str(error)), file=sys.stderr)
        sys.exit(error.exit_status)
    except Exception as error:
        sys.exit(describe_bug(error))
    finally:
        gc.freeze()  # Spares the collections that Python makes as it exits.
