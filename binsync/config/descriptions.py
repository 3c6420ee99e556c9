"""What an editor shows for each key of the config. A sink's own keys have theirs in its models."""

# By key, or by SECTION.key where a key has several meanings.
DESCRIPTIONS = {
    "name": "Keeps this deployment's state apart from others in the same sinks.",
    "source": "The MySQL or MariaDB server whose binlog is followed.",
    "url": "mysql://USER@HOST:3306/DATABASE, or a list of them for failover.",
    "password": "The MySQL account's password, such as ${MYSQL_PASSWORD}.",
    "replicas": "URLs of the MySQL replicas that applications fill their caches from.",
    "shards": "Several MySQL servers that feed the same sinks, by name.",
    "backfill_rows_per_second": "The most rows a second that each lane reads when it copies a table.",
    "ignore_statements": "Tables, or patterns, whose writes in statement format reach no followed table.",
    "sinks": "The servers to keep right, by name.",
    "state": "The sink that keeps this one's checkpoint, lease and dead letters.",
    "rules": "What each table's rows become in the sinks, by name.",
    "table": "TABLE, DATABASE.TABLE, or a pattern in which only * is special.",
    "exclude": "Tables, or patterns, that the rule's pattern leaves out.",
    "where": "A MySQL condition. Only rows that meet it count.",
    "fields": 'The columns, and expressions with AS, that may leave MySQL. "*" is every column.',
    "include": "Rows of other tables, by the name that they get in the document.",
    "transform": "MODULE:FUNCTION, a Python function that each document passes through.",
    "to": "The outputs, each with its sink.",
    "sink": "The name of one of `sinks`.",
    "id": "A template for the document's id. By default the row's key.",
    "when_changed": "Of the row's own columns, only a change of these counts.",
    "start": "At a first start, `sweep` treats all keys that fit as stale, and `now` leaves them alone.",
    "one": "The table that gives one object, or null.",
    "many": "The table that gives a list.",
    "count": "The table whose matching rows are counted.",
    "join": "PARENT_COLUMN: CHILD_COLUMN. Optional where exactly one foreign key links the tables.",
    "through": "A link table: its name, or `table`, `from`, `to` and `where`.",
    "when": "A condition on the parent. Other parents get null, an empty list or 0.",
    "value": "One expression, in place of an object.",
    "key": "Turns a `many` into an object, whose members this expression names.",
    "order_by": "Columns, each with ASC or DESC.",
    "limit": "The most rows of a `many`, for each parent.",
    "nested": "Maps a `many` as nested, so that a query can ask two things of the same child.",
    "Through.table": "The link table.",
    "Through.from": "PARENT_COLUMN: LINK_COLUMN. Optional where exactly one foreign key links the tables.",
    "Through.to": "LINK_COLUMN: CHILD_COLUMN. Optional where exactly one foreign key links the tables.",
}


def description(section: str, key: str) -> str | None:
    return DESCRIPTIONS.get(f"{section}.{key}") or DESCRIPTIONS.get(key)
