"""Kafka's part in the run: a topic beside each index, events of some tables, and faults of the broker."""

import copy
from collections import Counter
from functools import partial
from itertools import pairwise

from pymysql.cursors import DictCursor

from tests.chaos.faults import Fault, pause_server, restart_server
from tests.chaos.oracle import MIRRORS, mirrored_rows
from tests.kafka.broker import Broker

# Each rule's table, and the columns whose values Debezium's forms leave as they are.
EVENTS = {"tickets": "id, n, era", "items": "id, slug, shelf", "notes": "id, body", "parts": "id, brand"}
EVENTS |= {"books": "id, author", "visits": "id, n"}


def delete_topic(run, random):
    kafka = run.stage.kafka
    kafka.delete(random.choice([name for name in kafka.topics() if not name.startswith(("binsync-", "tickets"))]))


FAULTS = (
    Fault("kafka paused", 20, ("kafka",), partial(pause_server, "kafka")),
    Fault("kafka killed", 3, ("kafka",), partial(restart_server, "kafka", "kill")),
    Fault("topic deleted", 15, ("kafka",), delete_topic, True),
)


def with_kafka(source):
    """That source, with the sink `bus` as well. Polling can't give events."""
    joined, events = copy.copy(source), {} if source.capture == "poll" else EVENTS
    joined.faults = (*source.faults, *FAULTS)
    joined.rules = {
        name: rule | {"to": [*rule["to"], *[{"sink": "bus", "topic": name}] * (name in MIRRORS)]}
        for name, rule in source.rules.items()
    } | {
        f"{table}-events": {"table": table, "fields": it.split(", "), "to": [{"sink": "bus", "events": f"{table}.log"}]}
        for table, it in events.items()
    }
    joined.prepare, joined.problems = partial(prepare, source), partial(problems, source, events)
    return joined


def prepare(source, stage):
    stage.kafka = stage.enter_context(Broker(["num.partitions=2"]))
    stage.sinks["bus"] = {"kafka": stage.kafka.url}
    source.prepare(stage)


def problems(source, events, stage, connection):
    with connection.cursor(DictCursor) as cursor:
        for name in MIRRORS:
            expected = {str(row["id"]): row for row in mirrored_rows(cursor, name, source)}
            yield from differences(name, expected, stage.kafka.documents(name))
        for table, columns in events.items():
            cursor.execute(f"SELECT {columns} FROM {table}")
            found = {row["id"]: row for row in stage.kafka.rows(f"{table}.log")}
            yield from differences(f"{table}.log", {row["id"]: row for row in cursor}, found)
    if events:
        yield from ticket_problems([event for _, event in stage.kafka.events("tickets.log")], stage.rereads("bus"))


def differences(topic, expected, found):
    for key in sorted(key for key in expected.keys() | found.keys() if expected.get(key) != found.get(key)):
        yield f"bus {topic}:{key}: MySQL gives {expected.get(key)}, the sink has {found.get(key)}"


def ticket_problems(events, reread):
    """Each change gives the one row a value that it never had, and only a repair that follows excuses a hole.

    `reread` transactions were read in part on one server, and again on another.
    """
    repeats = Counter(str(each["after"]) for each in events if each["op"] == "u")
    if repeats.total() - len(repeats) > reread:
        yield f"bus tickets.log: changes are there twice, as in {repeats.most_common(3)}"
    last_read = max(at for at, each in enumerate(events) if each["op"] == "r")
    for earlier, later in pairwise(events[last_read:]):
        if earlier["after"] != later["before"]:
            yield f"bus tickets.log: nothing leads from {earlier['after']} to {later['before']}"
