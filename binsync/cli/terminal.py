"""Text on its way to a terminal."""

import json
import re
import threading
from typing import TextIO

CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


class MainThreadOutput:
    """Stands for standard output. The main thread prints the result, and what others print comes from users' code."""

    def __init__(self, stdout: TextIO, stderr: TextIO) -> None:
        self._stdout, self._stderr = stdout, stderr

    def __getattr__(self, name: str) -> object:
        return getattr(self._stdout if threading.current_thread() is threading.main_thread() else self._stderr, name)


def printable(text: str) -> str:
    """Names and keys come from the database, and mustn't act as escape sequences."""
    return CONTROLS.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def json_text(value: object, indent: int | None = None) -> str:
    """In ASCII, so that it is valid and harmless whatever reads it."""
    return json.dumps(value, indent=indent, default=vars)
