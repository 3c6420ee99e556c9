"""A statement's tokens, read only as far as they are needed: the first word settles most statements of any size.

sqlglot's tokenizer doesn't fit here. It reads the whole text first, and takes versioned comments for comments.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from binsync.model.schema import TableName

WORD = "[0-9A-Za-z$_\u0080-\U0010ffff]+"
TOKEN = re.compile(
    r"(?P<blank>[ \t-\r]+|(?:\#|--(?=[\0- \x7f]|\Z))[^\n]*|/\*(?!M?!).*?\*/)"
    r"|(?P<versioned>/\*M?!(?:[0-9]{5,6})?)"
    rf"|(?P<word>{WORD})|(?P<quote>['\"`])|(?P<unclosed>/\*)|.",
    re.DOTALL,
)
QUOTED = {
    (quote, escapes): re.compile(
        rf"((?:[^{quote}\\]++|\\.|{quote * 2})*+){quote}" if escapes else rf"((?:[^{quote}]++|{quote * 2})*+){quote}",
        re.DOTALL,
    )
    for quote in "'\"`"
    for escapes in (False, True)
}


class Unrecognized(Exception):
    """The text is not what the reader expects."""


class Token(NamedTuple):
    text: str  # Without its quotes.
    keyword: str  # A bare word in capitals, or a punctuation mark. Empty if quoted.
    is_name: bool


END = Token("", "", False)


def tokenize(sql: str, ansi_quotes: bool, backslash_escapes: bool) -> Iterator[Token]:
    """A server blanks the `!` of a versioned comment that it skipped, so those that remain in its log were run."""
    position, in_versioned = 0, False
    while match := TOKEN.match(sql, position):
        kind, text, position = match.lastgroup, match[0], match.end()
        if kind == "word":
            yield Token(text, text.upper() if text.isascii() else text, True)
        elif kind == "quote":
            escapes = backslash_escapes and (text == "'" or (text == '"' and not ansi_quotes))
            if not (quoted := QUOTED[text, escapes].match(sql, position)):
                raise Unrecognized
            position = quoted.end()
            # Where a name must stand, double quotes can only hold one, whichever sql_mode the event reports.
            yield Token(quoted[1].replace(text * 2, text), "", text != "'")
        elif kind == "unclosed":
            raise Unrecognized
        elif kind == "versioned":
            in_versioned = True
        elif in_versioned and sql.startswith("*/", match.start()):
            position, in_versioned = position + 1, False
        elif kind != "blank":
            yield Token(text, text, False)


class TokenReader:
    """A phrase is keywords and punctuation marks, with spaces between them."""

    def __init__(self, tokens: Iterable[Token]) -> None:
        self.tokens = iter(tokens)
        self.ahead: deque[Token] = deque()

    def __iter__(self) -> Iterator[Token]:
        """Takes what is left."""
        while not self.at_end():
            yield self.take()

    def peek(self, offset: int = 0) -> Token:
        while len(self.ahead) <= offset:
            self.ahead.append(next(self.tokens, END))
        return self.ahead[offset]

    def take(self) -> Token:
        if self.at_end():
            raise Unrecognized
        return self.ahead.popleft()

    def at_end(self) -> bool:
        return self.peek() is END or (self.peek().keyword == ";" and self.peek(1) is END)

    def accept(self, *phrases: str) -> bool:
        """Steps over the first of these phrases that comes next."""
        for phrase in phrases:
            words = phrase.split()
            if all(self.peek(offset).keyword == word for offset, word in enumerate(words)):
                for _ in words:
                    self.take()
                return True
        return False

    def expect(self, *phrases: str) -> None:
        if not self.accept(*phrases):
            raise Unrecognized

    def find(self, *phrases: str) -> bool:
        """Steps past the first place where one of these phrases stands, else to the end."""
        while not self.at_end():
            if self.accept(*phrases):
                return True
            self.take()
        return False

    def until(self, stop: str) -> "TokenReader":
        """Takes all up to a keyword or mark that is outside parentheses, else all that is left."""
        taken, depth = [], 0
        while not self.at_end():
            token = self.take()
            if depth == 0 and token.keyword == stop:
                break
            depth += (token.keyword == "(") - (token.keyword == ")")
            taken.append(token)
        return TokenReader(taken)

    def dotted_name(self) -> list[str]:
        parts: list[str] = []
        while not parts or self.accept("."):
            token = self.take()
            if not token.is_name:
                raise Unrecognized
            parts.append(token.text)
        return parts

    def table(self, database: str) -> TableName:
        parts = self.dotted_name()
        name = TableName(*[database, *parts][-2:])
        if len(parts) > 2 or not name.database:
            raise Unrecognized
        if self.accept("WAIT"):
            self.take()
        self.accept("NOWAIT")
        return name
