"""A process's standard streams, which may be closed, full or without a reader."""

import io
import os
import sys
from typing import Any


class LossyFile(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data) or len(data)
        except OSError:
            return len(data)


def prepare_streams() -> None:
    """Drops what standard error can't take. A full log disk would otherwise fail each row whose transform prints."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:  # Or the next socket would take a closed one's place.
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stdout = sys.stdout or open(1, "w", closefd=False)  # noqa: SIM115
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if sys.stderr is sys.__stderr__:
        log = io.BufferedWriter(LossyFile(2, "w", closefd=False))
        sys.stderr = io.TextIOWrapper(log, sys.stdout.encoding, "backslashreplace", line_buffering=True)
