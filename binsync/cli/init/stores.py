"""Which tables are an application's store of settings, cached values, sessions or jobs, by name and by shape.

There a row, not a column, says what a value is, so no column's name gives a secret away. In doubt, a table is one.
"""

import re

from binsync.cli.init.secrecy import STRINGS, words
from binsync.model.schema import Column, Kind, Table

SETTINGS = "it looks like a table of settings, whose values may be secrets"
PAIRS = "it holds pairs of a name and a value, which may be secrets"
TRANSIENT = "it looks like a cache or a store of sessions, whose values may be secrets"
JOBS = "it looks like a queue of jobs or messages, whose payloads may hold secrets"

MOMENTS = (Kind.DATETIME, Kind.TIMESTAMP)

# All of these match names as `words` gives them. A table's name may have a prefix, as in `wp_2_options`.
SETTINGS_TABLE = re.compile(
    r"(settings?|config(uration)?s?|preferences?|\bprefs|\bconf|\benv|\bvariables?|\bvars|\bkey ?values?|\bkv)"
    r"( (data|values?|store|entries|items?|snapshot|expire|plugins|import|export))?$|\bconstance\b"
)
FRAMEWORK_QUEUE = re.compile(
    r"\b(celery|django q|solid (queue|cable)|good jobs?|delayed jobs?|failed jobs|job batches|actionscheduler|qrtz"
    r"|hangfire|telescope entries|messenger messages|queue messages?)\b"
)
# A conference has `sessions` and a job board `jobs`, so these count only with a payload.
TRANSIENT_TABLE = re.compile(r"cache\b|\b(sessions?|transients?|tempstore)( (data|store|attributes))?$")
QUEUE_TABLE = re.compile(r"(jobs?|queues?|\bbatch|\boutbox)$")
PAYLOAD = re.compile(r"(.* )?(payload|data|value|bytes|handler|args|arguments|kwargs|params)|batch|sess(ion)?(data)?")
QUEUE_COLUMN = re.compile(r"queue( name)?|(locked|reserved) (at|by)")
EXPIRY = re.compile(r"(.* )?(expir\w*|exptime|ttl|lifetime|last activity)( (at|on|date|time))?")

NAME = re.compile(
    r".*(name|key)|(.* )?(k|path|code|var|variable|setting|option|param|parameter|property|attribute|field)"
    r"|(.* )?(attribute|setting|option|property|key|field) id"
)
VALUE = re.compile(r".*value.*|(.* )?(v|val)|(flag|option|setting|config|meta) data")
LOOSE_VALUE = re.compile(r"data|payload|json")  # These make a pair only with nothing else beside them.
BOOKKEEPING = re.compile(
    r"(.* )?(id|uuid|type|scope|group|section|category|namespace|collection|module|plugin|component|autoload|locale"
    r"|lang|language|label|title|description|comment|note|default|by|owner)|appid|userid"
)
MOST_OTHER_TEXTS = 2
MOST_LOOSE_COLUMNS = 4

GOODS = re.compile(r"\b(product|variant|sku|article|listing|goods)s?\b|^item id$")
ATTRIBUTES = re.compile(r"\b(attribute|spec|specification|feature|characteristic|translation)s?( values?)?$")
OWNER = re.compile(r".+ (id|uuid)|uid|userid|appid|sku")
# What has settings and logins of its own. WordPress's `meta` tables take whatever a plugin stores.
PRINCIPALS = re.compile(
    r"meta\b|\b(user|account|customer|member|admin|client|tenant|org|organi[sz]ation|company|team|workspace|project"
    r"|site|website|blog|shop|store|system|app|application|plugin|module|extension|addon|integration|connection"
    r"|provider|gateway|payment|service|server|host|device|webhook|realm|component|auth|oauth|credential|secret"
    r"|session|job|task)s?( ?id)?\b|^uid$"
)


def store_reason(table: Table) -> str | None:
    """Why the table is to be left out, if it is such a store."""
    name, columns = words(table.name.table), {words(column.name): column for column in table.columns}
    owners = [each for each, column in columns.items() if OWNER.fullmatch(each) and (column.name,) != table.key]
    owners += [words(key.parent.table) for key in table.foreign_keys]
    describes_goods = any(map(GOODS.search, owners))
    texts = [each for each, column in columns.items() if column.kind in STRINGS]
    has_payload = any(PAYLOAD.fullmatch(each) and is_roomy(columns[each]) for each in texts)
    if SETTINGS_TABLE.search(name) and not describes_goods:
        return SETTINGS
    if FRAMEWORK_QUEUE.search(name):
        return JOBS
    if has_payload and (QUEUE_TABLE.search(name) or any(map(QUEUE_COLUMN.fullmatch, columns))):
        return JOBS
    is_bare_cache = any(map(EXPIRY.fullmatch, columns)) and len(texts) <= 2 and not describes_goods
    if has_payload and (TRANSIENT_TABLE.search(name) or is_bare_cache):
        return TRANSIENT
    # In WordPress, a word such as `product` is only the prefix that the site chose.
    is_wordpress = "autoload" in columns or "meta key" in columns
    if describes_goods or (GOODS.search(name) and not is_wordpress) or not has_pairs(columns, texts):
        return None
    # Pairs that describe nothing in particular are the application's own.
    owners = [each for each in owners if not NAME.fullmatch(each)]
    describes_things = bool(owners or ATTRIBUTES.search(name))
    return PAIRS if not describes_things or any(map(PRINCIPALS.search, [name, *owners, *texts])) else None


def is_roomy(column: Column) -> bool:
    return column.kind is Kind.JSON or column.sql_type.endswith(("text", "blob")) or column.size >= 255


def has_pairs(columns: dict[str, Column], texts: list[str]) -> bool:
    """A name and a value, with little besides."""
    values = [each for each in texts if VALUE.fullmatch(each)]
    most_others = MOST_OTHER_TEXTS
    if not values and sum(each.kind not in MOMENTS for each in columns.values()) <= MOST_LOOSE_COLUMNS:
        values, most_others = [each for each in texts if LOOSE_VALUE.fullmatch(each)], 0
    names = [each for each in columns if NAME.fullmatch(each) and each not in values]
    others = [each for each in texts if each not in (*names, *values) and not BOOKKEEPING.fullmatch(each)]
    return bool(names and values) and len(others) <= most_others
