"""The text of a logged statement, and what it may have done."""

import contextlib
from collections.abc import Iterable, Mapping

from binsync.source.binlog.events import ANSI_QUOTES, NO_BACKSLASH_ESCAPES, Statement
from binsync.source.binlog.rows.charsets import text_decoder
from binsync.source.ddl.statements import Effect, classify

UNREADABLE = "\ufffd"


def readings(statement: Statement, collations: Mapping[int, str]) -> list[str]:
    """What the server writes itself may be in UTF-8 whatever the client's character set, as are binary names."""
    decode = text_decoder(collations.get(statement.collation_id, "utf8mb4_bin"))
    texts = [decode(statement.text) if decode else statement.text.decode(errors="replace")]
    with contextlib.suppress(UnicodeDecodeError):
        texts.append(statement.text.decode())
    return list(dict.fromkeys(texts))


def effects(statement: Statement, texts: Iterable[str], ignores_case: bool) -> list[Effect]:
    ansi_quotes, escapes = bool(statement.sql_mode & ANSI_QUOTES), not statement.sql_mode & NO_BACKSLASH_ESCAPES
    return [
        classify(
            text, statement.database, ansi_quotes=ansi_quotes, backslash_escapes=escapes, ignores_case=ignores_case
        )
        for text in texts
    ]
