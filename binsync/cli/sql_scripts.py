"""Statements on standard output: as a script for the `mysql` client, or as JSON."""

from collections.abc import Sequence

import orjson

from binsync.cli.terminal import output, printable, write_utf8

DELIMITER = ";;"  # A trigger's body holds single ones.
# DDL waits for its table's open transactions, by default for a year, and all later queries on it wait behind it.
SETTINGS = ("SET NAMES utf8mb4", "SET SESSION lock_wait_timeout = 5")


def print_statements(statements: Sequence[str], json: bool) -> None:
    if json:
        text = orjson.dumps({"statements": statements}).decode()
    else:
        script = (f"{statement}{DELIMITER}" for statement in (*SETTINGS, *statements))
        text = "\n\n".join([f"DELIMITER {DELIMITER}", *script, "DELIMITER ;"])
    write_utf8((printable(text) if output().isatty() else text) + "\n")
