"""`tail`: a feed's changes on standard output."""

import re
import select
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from pathlib import Path

import orjson

from binsync.changes.feed import Feed
from binsync.changes.opening import open_feed
from binsync.changes.recording import Record
from binsync.cli.diffs import Diffs
from binsync.cli.terminal import printable, writing_output
from binsync.model.values import DUMP_OPTIONS, plain

BUFFER_BYTES = 256 << 10
LINES_AT_A_TIME = 64  # orjson takes 4 KB or more for each.
LINE_OPTIONS = DUMP_OPTIONS | orjson.OPT_APPEND_NEWLINE
C1_CONTROLS = re.compile(rb"\xc2([\x80-\x9f])")  # JSON allows these and DEL bare, and terminals act on them.


def tail(
    url: str | None,
    config: Path | None,
    shard: str | None,
    files: Sequence[str],
    schema: Path | None,
    tables: Sequence[str],
    after: str | None,
    since: str | None,
    once: bool,
    json: bool,
) -> None:
    as_diff = sys.stdout.isatty() and not json
    feed = open_feed(url, config, shard, files, schema, tables, after, since, once, notify=notify, readable=as_diff)
    try:
        if as_diff and not files and not once:
            notify(f"Following {', '.join(map(str, feed.tables.patterns))}. Ctrl-C stops.")
        if copy(feed, Diffs(feed.tables.keys).render if as_diff else json_lines) and once and not files:
            notify(f"To go on from here: --after {shlex.quote(feed.position())}")
    except KeyboardInterrupt:
        pass
    finally:
        feed.close()


def copy(feed: Feed, render: Callable[[list[Record]], Iterator[bytes]]) -> bool:
    """Whether the end was reached, as opposed to the reader having left."""
    hangup = select.poll() if sys.platform == "linux" else None  # Elsewhere it is absent, or fails on a terminal.
    if hangup:
        hangup.register(sys.stdout, 0)  # So `| head` ends at once, and not at the next change.
    try:
        with writing_output(), open(sys.stdout.fileno(), "wb", BUFFER_BYTES, closefd=False) as output:
            while (records := feed.read()) is not None:
                output.writelines(render(records))
                if not (records and feed.has_more):
                    output.flush()
                    if not records and hangup and hangup.poll(0):
                        return False
    except BrokenPipeError:
        return False
    return True


def json_lines(records: list[Record]) -> Iterator[bytes]:
    for start in range(0, len(records), LINES_AT_A_TIME):
        some = records[start : start + LINES_AT_A_TIME]
        try:
            text = b"".join(map(orjson.dumps, some, repeat(plain), repeat(LINE_OPTIONS)))
        except orjson.JSONEncodeError:
            text = b"".join(map(line_or_gap, some))
        if b"\xc2" in text:
            text = C1_CONTROLS.sub(lambda found: b"\\u%04x" % found[1][0], text)
        yield text.replace(b"\x7f", b"\\u007f")


def line_or_gap(record: Record) -> bytes:
    try:
        return orjson.dumps(record, plain, LINE_OPTIONS)
    except orjson.JSONEncodeError as error:  # MariaDB can hold JSON that is too deep, or has half a surrogate pair.
        gap = {"op": "gap", "before": None, "after": None, "reason": f"a row has no JSON form ({error})"}
        return orjson.dumps(record | gap, plain, LINE_OPTIONS)


def notify(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)
