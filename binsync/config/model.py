"""What a config file may say. `checks.py` holds the conditions that span several entries."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Discriminator, Field, PrivateAttr, Tag

from binsync.config import names, urls
from binsync.config.faults import Fault, Location
from binsync.config.tables import TablePattern, table_pattern
from binsync.net.addresses import MysqlAddress


def listed(value: object) -> object:
    """One text stands for a list of one."""
    if not isinstance(value, str):
        return value
    if re.match(r"[^('\"`]*, ", value):
        raise Fault("YAML reads this as one text, commas and all", 'write a list, as in ["a", "b"]')
    return [value]


def comma_separated(value: object) -> object:
    return ", ".join(value) if isinstance(value, list) and all(isinstance(item, str) for item in value) else value


Name = Annotated[str, AfterValidator(names.simple_name)]
Text = Annotated[str, AfterValidator(names.filled)]
Template = Annotated[str, AfterValidator(names.template)]
KeyTemplate = Annotated[str, AfterValidator(names.key_template)]
Texts = Annotated[list[Text], Field(min_length=1), BeforeValidator(listed)]
Lifetime = Annotated[int | None, BeforeValidator(names.positive_number)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


MysqlUrls = Annotated[
    list[Annotated[str, AfterValidator(urls.mysql_url)]], Field(min_length=1, repr=False), BeforeValidator(listed)
]
MOST_SHARDS = 1024


class History(Section):
    """The servers that share one binlog history: an unsharded source, or one shard."""

    url: MysqlUrls
    password: str | None = Field(default=None, repr=False)
    replicas: MysqlUrls = []

    @property
    def addresses(self) -> list[MysqlAddress]:
        return [urls.mysql_address(url, self.password) for url in self.url]

    @property
    def replica_addresses(self) -> list[MysqlAddress]:
        return [urls.mysql_address(url, self.password) for url in self.replicas]


class Source(History):
    url: MysqlUrls = []
    shards: Annotated[dict[Name, History], Field(min_length=1, max_length=MOST_SHARDS)] = {}
    backfill_rows_per_second: Annotated[int | None, BeforeValidator(names.positive_number)] = None

    def history(self, shard: str) -> History:
        """An unsharded source has one shard, whose name is empty."""
        found = self.shards[shard] if shard else self
        return found if found.password else found.model_copy(update={"password": self.password})

    @property
    def shard_names(self) -> list[str]:
        return list(self.shards) or [""]


class RedisSink(Section):
    redis: Annotated[str, AfterValidator(urls.redis_url), Field(repr=False)]
    password: str | None = Field(default=None, repr=False)
    sentinel_password: str | None = Field(default=None, repr=False)

    def login_url(self) -> str:
        return urls.redis_login_url(self.redis, self.password, self.sentinel_password)

    def model_post_init(self, _: Any, /) -> None:
        self.login_url()  # Raises if the passwords don't go with the URL.


class SearchSink(Section):
    opensearch: Annotated[str, AfterValidator(urls.search_url), Field(repr=False)]
    password: str | None = Field(default=None, repr=False)

    def login_url(self) -> str:
        return urls.search_login_url(self.opensearch, self.password)

    def model_post_init(self, _: Any, /) -> None:
        self.login_url()  # Raises if the password doesn't go with the URL.


class IndexOutput(Section):
    sink: str
    index: Annotated[str, AfterValidator(names.index_name)]
    id: Template | None = None
    routing: Template | None = None
    settings: dict[str, Any] = {}
    mappings: dict[str, Any] = {}


class InvalidateOutput(Section):
    sink: str
    invalidate: Annotated[list[KeyTemplate], Field(min_length=1), BeforeValidator(listed)]
    when_changed: Texts | None = None
    start: Literal["sweep", "now"] = "sweep"
    again_after: Annotated[float | None, BeforeValidator(names.delay)] = None


class BumpOutput(Section):
    sink: str
    bump: KeyTemplate
    when_changed: Texts | None = None
    start: Literal["sweep", "now"] = "sweep"


class StringOutput(Section):
    sink: str
    string: KeyTemplate
    ttl: Lifetime = None


class HashOutput(Section):
    sink: str
    hash: KeyTemplate
    ttl: Lifetime = None


class SetOutput(Section):
    sink: str
    set: KeyTemplate
    member: Template


class ZsetOutput(Section):
    sink: str
    zset: KeyTemplate
    member: Template
    score: Text


class StreamOutput(Section):
    sink: str
    stream: KeyTemplate
    maxlen: Annotated[int, BeforeValidator(names.positive_number)] = 100_000


Invalidating = InvalidateOutput | BumpOutput
Mirroring = IndexOutput | StringOutput | HashOutput | SetOutput | ZsetOutput
Output = Invalidating | Mirroring | StreamOutput

# Each kind of sink and of output is told by a key that only it has.
SINK_KINDS: dict[str, type[Section]] = {"redis": RedisSink, "opensearch": SearchSink}
OUTPUT_KINDS: dict[str, type[Section]] = {
    "index": IndexOutput,
    "invalidate": InvalidateOutput,
    "bump": BumpOutput,
    "string": StringOutput,
    "hash": HashOutput,
    "set": SetOutput,
    "zset": ZsetOutput,
    "stream": StreamOutput,
}


def kind_of(entry: object, kinds: dict[str, type[Section]]) -> str | None:
    """None unless the entry has the key of exactly one kind."""
    keys = type(entry).model_fields if isinstance(entry, Section) else entry if isinstance(entry, dict) else {}
    found = [kind for kind in kinds if kind in keys]
    return found[0] if len(found) == 1 else None


AnySink = Annotated[
    Annotated[RedisSink, Tag("redis")] | Annotated[SearchSink, Tag("opensearch")],
    Discriminator(lambda entry: kind_of(entry, SINK_KINDS)),
]
AnyOutput = Annotated[
    Annotated[IndexOutput, Tag("index")]
    | Annotated[InvalidateOutput, Tag("invalidate")]
    | Annotated[BumpOutput, Tag("bump")]
    | Annotated[StringOutput, Tag("string")]
    | Annotated[HashOutput, Tag("hash")]
    | Annotated[SetOutput, Tag("set")]
    | Annotated[ZsetOutput, Tag("zset")]
    | Annotated[StreamOutput, Tag("stream")],
    Discriminator(lambda entry: kind_of(entry, OUTPUT_KINDS)),
]


OneTable = Annotated[str, AfterValidator(names.one_table)]
Pairs = Annotated[dict[str, Text], Field(min_length=1)]
INCLUDE_KINDS: tuple[Literal["one", "many", "count"], ...] = ("one", "many", "count")


class Through(Section):
    table: OneTable
    from_: Pairs | None = Field(default=None, alias="from")
    to: Pairs | None = None
    where: Text | None = None


class Include(Section):
    one: OneTable | None = None
    many: OneTable | None = None
    count: OneTable | None = None
    join: Pairs | None = None
    through: Annotated[Through | None, BeforeValidator(lambda v: {"table": v} if isinstance(v, str) else v)] = None
    when: Text | None = None
    where: Text | None = None
    fields: Texts | None = None
    value: Text | None = None
    key: Text | None = None
    order_by: Annotated[Text | None, BeforeValidator(comma_separated)] = None
    limit: Annotated[int | None, BeforeValidator(names.positive_number)] = None
    nested: Annotated[bool, BeforeValidator(names.switch)] = False
    include: dict[Text, "Include"] = {}

    @property
    def kind(self) -> Literal["one", "many", "count"]:
        return next(kind for kind in INCLUDE_KINDS if getattr(self, kind))

    @property
    def table(self) -> str:
        return str(getattr(self, self.kind))


class Rule(Section):
    table: Annotated[str, AfterValidator(names.table_name)]
    where: Text | None = None
    fields: Texts | None = None
    include: dict[Text, Include] = {}
    transform: Annotated[str, AfterValidator(names.function_name)] | None = None
    to: Annotated[list[AnyOutput], Field(min_length=1)]

    def tables(self, default_database: str) -> TablePattern:
        return table_pattern(self.table, default_database)


class Config(Section):
    name: Name = "binsync"
    source: Source
    sinks: Annotated[dict[Name, AnySink], Field(min_length=1)]
    rules: Annotated[dict[Annotated[str, AfterValidator(names.rule_name)], Rule], Field(min_length=1)]

    _places: dict[Location, str] = PrivateAttr(default={(): "config"})
    _folder: str = PrivateAttr(default=".")

    @property
    def folder(self) -> str:
        """The file's, where transforms are looked for."""
        return self._folder

    def where(self, *path: str | int) -> str:
        """FILE:LINE of the entry at this path, or of the nearest entry above it."""
        return nearest(self._places, path)


def nearest(places: dict[Location, str], path: Location) -> str:
    while path not in places:
        path = path[:-1]
    return places[path]


def has_documents(rule: Rule, sink: str | None = None) -> bool:
    """In that sink, or in any. Only these outputs hold the rule's `fields`, and pass through its transform."""
    kinds = IndexOutput | StringOutput | HashOutput | StreamOutput
    return any(isinstance(output, kinds) and sink in (None, output.sink) for output in rule.to)
