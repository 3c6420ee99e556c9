"""`console`: its socket, and what it prints."""

import contextlib
import importlib.util
import ipaddress
import socket
from pathlib import Path

from binsync.cli.listening import listen_on, reason
from binsync.cli.logs import EventPrinter
from binsync.cli.terminal import output, write_line
from binsync.errors import BinsyncError, ConfigError, Problem, require_linux

EXPOSED = "other machines can reach the console, and plain HTTP shows them its token and rows; prefer an SSH tunnel"


def require_extra() -> None:
    if not all(map(importlib.util.find_spec, ("jinja2", "starlette", "uvicorn"))):
        cause = "it needs Starlette, Uvicorn and Jinja, from the `console` extra"
        raise ConfigError(
            [Problem("binsync console", cause, "run `pip install '.[console]'` in binsync's source folder")]
        )


def serve(file: Path, asked: str | None, default: str) -> None:
    require_extra()
    require_linux("the console")
    from binsync.console.server import Console

    output()
    host = (asked or default).rpartition(":")[0]
    with EventPrinter() as printer:
        console = Console(file, host, printer.show)
        with open_socket(asked, default) as listener:
            bound, port, *_ = listener.getsockname()
            address = ipaddress.ip_address(bound)
            if not address.is_loopback:
                printer.show({"level": "warning", "event": "not on loopback", "cause": EXPOSED})
            write_line(f"Open http://{'localhost' if address.is_unspecified else host}:{port}/?token={console.token}")
            write_line("Anyone with this address can read rows and start repairs. Ctrl-C stops the console.")
            console.serve(listener)


def open_socket(asked: str | None, default: str) -> socket.socket:
    fix = f"write it like {default} or [::1]:PORT; port 0 takes any that is free"
    if asked is None:
        with contextlib.suppress(OSError):  # It may be another deployment's console.
            return listen_on(default, fix)
    address = f"{default.rpartition(':')[0]}:0" if asked is None else asked
    try:
        return listen_on(address, fix)
    except (OSError, ValueError) as error:
        raise BinsyncError(f"can't listen on {address}: {reason(error)}; give another address to --listen") from None
