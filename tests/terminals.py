"""What a command has drawn on a pseudo-terminal."""

import contextlib
import os


def rest_of(screen, terminal):
    """Reads until the command has let go of the terminal, and closes both ends."""
    os.close(terminal)
    drawn = b""
    with contextlib.suppress(OSError):  # That is how a terminal ends.
        while block := os.read(screen, 1 << 16):
            drawn += block
    os.close(screen)
    return drawn
