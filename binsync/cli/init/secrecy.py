"""Which columns are likely to hold secrets, by their names and types. In doubt, a column is one."""

import re
from collections import defaultdict
from collections.abc import Collection

from binsync.mapping.foreign_keys.cascades import sets_off
from binsync.model.schema import Column, ForeignKey, Kind, Table, TableName

# These match names whose words are in lower case, with one space between them.
SECRET = re.compile(
    r"pass ?(word|wd|wort|phrase|code|key|hash)|secret(?!ar)|token(?!i[sz])|credential|contrase[nñ]a|mot de passe"
    r"|(api|access|private|priv|auth|app|client|consumer|master|session|license|licence|activation|reset|recovery"
    r"|encryption|signing|crypto|aes|hmac|ssh|webhook|stream|mfa|2 fa|tfa|two factor) ?keys?\b"
    r"|(recovery|backup|reset|verification|confirmation|activation|security|auth|authorization|access|login|mfa"
    r"|2 fa|tfa|two factor|unlock|verify|confirm|invite|invitation) ?(codes?|answers?|stamp|seed)\b"
    r"|\b(user|admin|login|db|ftp|smtp|mail|old|new|temp|tmp|hashed|enc)(pass|pw)\b|\b(pw|pass)salt\b"
    r"|(card|\bcc|account|acct|routing|passport) ?(numbers?|num|no|nr)\b|(credit|debit) ?card$|social security"
    r"|pwd|\b(pass|pw|psk|salt|pin|otp|totp|cvv|cvc|ssn|iban|pan|jwt|bearer|cookies?|nonce|mnemonic|dsn|senha)\b"
    r"|\b(encrypted|crypted|ciphertext)\b|connection string|authentication string|seed phrase|auth data"
)
DIGEST = re.compile(r"hash(es|ed)?\b|\bdigest\b")
SESSION = re.compile(r"sess(ion)? ?(id|data)$")
# In a table of secrets, the secret itself has a plain name.
VAULT = re.compile(r"(session|token|secret|password|credential|(api|access|private) ?key|password reset)s?$")
CONTENT = re.compile(r"id|sid|key|value|code|data|payload|hash|key hash|digest")
ABOUT_A_SECRET = re.compile(r".* (id|count|type|attempts)")

STRINGS = (Kind.TEXT, Kind.BINARY, Kind.JSON)

Place = tuple[TableName, str]  # A table, and a column's name in lower case.


def words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return " ".join(re.findall(r"[^\W\d_]+|\d+", spaced.lower()))


def looks_secret(table: Table, column: Column) -> bool:
    """Dates and flags, such as `password_changed_at` and `has_password`, only tell about one."""
    name = words(column.name)
    if column.kind not in STRINGS:
        is_number = column.kind in (Kind.INTEGER, Kind.DECIMAL) and column.size > 1
        return is_number and bool(SECRET.search(name)) and not ABOUT_A_SECRET.fullmatch(name)
    if SESSION.search(name) or (VAULT.search(words(table.name.table)) and CONTENT.fullmatch(name)):
        return True
    # A hash that identifies its row, as a commit's does, is a name.
    is_digest = DIGEST.search(name) and column.name not in table.key
    return bool(SECRET.search(name) or is_digest) and not ABOUT_A_SECRET.fullmatch(name)


def likely_secrets(tables: Collection[Table]) -> set[Place]:
    """A column that refers to a secret holds a copy of it."""
    found = {(each.name, c.name.lower()) for each in tables for c in each.columns if looks_secret(each, c)}
    copies = [
        ((key.child, own.lower()), (key.parent, theirs.lower()))
        for table in tables
        for key in table.foreign_keys
        for own, theirs in zip(key.columns, key.parent_columns, strict=True)
    ]
    while more := {copy for copy, original in copies if original in found} - found:
        found |= more
    return found


def below_secrets(tables: Collection[Table], secrets: set[Place]) -> dict[TableName, TableName]:
    """Tables that a cascade reaches through one with a secret key, and that one.

    To follow such a cascade, an index lane copies the keys of the table in the middle (mapping/foreign_keys/links.py).
    """
    referring: defaultdict[TableName, list[ForeignKey]] = defaultdict(list)
    for key in (key for table in tables for key in table.foreign_keys):
        referring[key.parent].append(key)
    found = {}
    for middle in tables:
        reached = [
            key
            for key in referring[middle.name]
            if any((middle.name, name.lower()) in secrets for name in (*middle.key, *key.parent_columns))
            and any(sets_off(higher, key) for higher in middle.foreign_keys)
        ]
        for key in reached:
            found[key.child] = middle.name
            reached += [lower for lower in referring[key.child] if sets_off(key, lower) and lower not in reached]
    return found
