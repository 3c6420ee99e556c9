"""What grows with the table or with the damage, kept in a temporary SQLite file that vanishes when it is closed.

An entry is known by a 64-bit hash, so the file holds the keys of suspects only, and no document.
"""

import pickle
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import orjson

from binsync.admin.verify.report import Finding
from binsync.model.batch import Address, entry_name
from binsync.model.checkpoint import DeadLetter

PAGE = 1000
SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE seen (mark INTEGER);
CREATE TABLE letters (mark INTEGER PRIMARY KEY);
CREATE TABLE suspects (mark INTEGER UNIQUE, streak INTEGER, suspect BLOB);
"""


@dataclass
class Suspect:
    rule: str  # That answers for the entry if no row gives it.
    target: str
    address: Address
    state: int = 0  # A hash of both sides at the last look,
    findings: list[Finding] = field(default_factory=list)
    streak: int = 0  # and for how many looks in a row both have been as at the one before.


class Ledger:
    def __init__(self) -> None:
        self.db = sqlite3.connect("")
        self.db.executescript(SCHEMA)

    def see(self, target: str, addresses: Iterable[Address]) -> None:
        self.db.execute("INSERT INTO seen SELECT value FROM json_each(?)", [marks(target, addresses)])

    def unseen(self, target: str, addresses: Sequence[Address]) -> list[Address]:
        # Sorting once is much faster than keeping an index of random numbers up to date.
        self.db.execute("CREATE INDEX IF NOT EXISTS by_mark ON seen (mark)")
        query = "SELECT key FROM json_each(?) WHERE NOT EXISTS (SELECT 1 FROM seen WHERE mark = value)"
        return [addresses[at] for (at,) in self.db.execute(query, [marks(target, addresses)])]

    def keep(self, suspects: Iterable[Suspect]) -> None:
        self.db.executemany(
            "INSERT INTO suspects VALUES (?1, ?2, ?3) ON CONFLICT (mark) DO UPDATE SET streak = ?2, suspect = ?3",
            ((hash((each.target, each.address)), each.streak, pickle.dumps(each)) for each in suspects),
        )

    def dismiss(self, suspects: Iterable[Suspect]) -> None:
        gone = ([hash((each.target, each.address))] for each in suspects)
        self.db.executemany("DELETE FROM suspects WHERE mark = ?", gone)

    def unsettle(self, target: str, addresses: Iterable[Address]) -> None:
        change = "UPDATE suspects SET streak = 0 WHERE mark IN (SELECT value FROM json_each(?))"
        self.db.execute(change, [marks(target, addresses)])

    def suspects(self, least_streak: int = 0) -> Iterator[list[Suspect]]:
        """In pages, in the order of finding. A page may be kept or dismissed before the next is read."""
        query = "SELECT rowid, streak, suspect FROM suspects WHERE rowid > ? AND streak >= ? ORDER BY rowid LIMIT ?"
        last = 0
        while rows := self.db.execute(query, [last, least_streak, PAGE]).fetchall():
            page = [pickle.loads(suspect) for _, _, suspect in rows]
            for suspect, (_, streak, _) in zip(page, rows, strict=True):
                suspect.streak = streak
            last = rows[-1][0]
            yield page

    def suspect_count(self) -> int:
        return int(self.db.execute("SELECT COUNT(*) FROM suspects").fetchone()[0])

    def note_letters(self, letters: Iterable[DeadLetter]) -> None:
        self.db.execute("DELETE FROM letters")
        self.db.executemany("REPLACE INTO letters VALUES (?)", ([hash((each.target, each.entry))] for each in letters))

    def has_letter(self, target: str, address: Address) -> bool:
        mark = hash((target, entry_name(address)))
        return bool(self.db.execute("SELECT 1 FROM letters WHERE mark = ?", [mark]).fetchone())

    def close(self) -> None:
        self.db.close()


def marks(target: str, addresses: Iterable[Address]) -> str:
    return orjson.dumps([hash((target, address)) for address in addresses]).decode()
