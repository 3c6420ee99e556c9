"""Text on its way to a terminal."""

import atexit
import contextlib
import functools
import json
import os
import re
import sys
from collections.abc import Iterator
from typing import TextIO

from binsync.errors import BinsyncError

CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def output() -> TextIO:
    """Standard output, for the result of a command that may run users' code. Call it before that code is imported.

    From then on, whatever else is printed goes to standard error: by any thread, C library or child process.
    """
    # A caller that has put a stream of its own there keeps it.
    return reserved_output() if sys.stdout is sys.__stdout__ or reserved_output.cache_info().currsize else sys.stdout


@functools.cache
def reserved_output() -> TextIO:
    stream = open(os.dup(1), "w", encoding=sys.stdout.encoding, errors=sys.stdout.errors)  # noqa: SIM115
    atexit.register(close_quietly, stream)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return stream


def close_quietly(stream: TextIO) -> None:
    """Each write is flushed, so all that can be left is from one that has already failed."""
    with contextlib.suppress(OSError):
        stream.close()


@contextlib.contextmanager
def writing_output() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # The reader has all that it wanted.
        raise
    except OSError as error:
        raise BinsyncError(f"the output can't be written: {error.strerror}") from None


def write_line(text: str) -> None:
    with writing_output():
        print(text, file=output(), flush=True)


def write_utf8(text: str) -> None:
    """For the content of a file, whose encoding isn't the terminal's."""
    with writing_output():
        output().buffer.write(text.encode())
        output().flush()


def printable(text: str) -> str:
    """Names and keys come from the database, and mustn't act as escape sequences."""
    return CONTROLS.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def json_text(value: object, indent: int | None = None) -> str:
    """In ASCII, so that it is valid and harmless whatever reads it."""
    return json.dumps(value, indent=indent, default=vars)
