import itertools
import random

import pytest

from binsync.errors import CorruptLog
from binsync.model.checkpoint import Position
from binsync.source.binlog import events as ev
from binsync.source.binlog import transactions as module
from binsync.source.binlog.transactions import LostRows, Prepared, ReadAgain, Transactions
from tests.source.made_events import SERVER, commit, cut, event, gtid, query, rows, table_map, xa, xa_prepare

START = [query("BEGIN"), table_map()]
ROW_BYTES = 100


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(module, "PART_BYTES", 5 * ROW_BYTES)
    monkeypatch.setattr(module, "PREPARED_BYTES", 40 * ROW_BYTES)


def label(entry):
    what = entry[1]
    if isinstance(what, Prepared):
        return [label(each) for each in what.entries]
    if isinstance(what, LostRows):
        return "gap"
    return (what[27:-4].strip() if entry[0] else what.text).decode()


def follow(log, start=None, seed=0, most=4):
    """Each position that could be saved, with the entries up to it. The log is a list of transactions' events."""
    transactions, chance, taken = Transactions(start or Position()), random.Random(seed), []
    while True:
        unseen = [(n, events) for n, events in enumerate(log, 1) if not transactions.seen.holds(SERVER, (n, n))]
        try:
            for block in cut([each for n, events in unseen for each in (gtid(n), *events)], chance, most):
                transactions.feed(block)
                taken = taken + [label(entry) for entry in transactions.take()]
                yield transactions.position(), taken
            return
        except ReadAgain:
            taken = taken + [label(entry) for entry in transactions.take()]
            yield transactions.position(), taken


def entries(log, *arguments):
    return [(None, []), *follow(log, *arguments)][-1][1]


def random_log(chance):
    """And what it committed."""
    log, expected, prepared, numbers = [], [], {}, itertools.count()

    def work(most):
        events, kept, marks = [table_map()], [], {}
        for _ in range(chance.choice([1, 3, most])):
            action, name = chance.random(), chance.choice("abc")
            if action < 0.1:
                events.append(query(f"SAVEPOINT `{name}`"))
                marks = {other: at for other, at in marks.items() if other != name} | {name: len(kept)}
            elif action < 0.25 and name in marks:
                events.append(query(f"ROLLBACK TO `{name.upper()}`"))
                del kept[marks[name] :]
                marks = dict(list(marks.items())[: list(marks).index(name) + 1])
            else:
                kept.append(str(next(numbers)))
                events.append(rows(kept[-1], ROW_BYTES - 31))
        return events, kept

    for _ in range(12):
        kind, name = chance.choice(["plain", "plain", "xa", "xa", "one phase", "ddl"]), chance.choice("xyz")
        if kind == "plain":
            events, kept = work(30)
            log.append([query("BEGIN"), *events, chance.choice([commit(), query("COMMIT")])])
            expected += kept
        elif kind == "ddl":
            log.append([query("TRUNCATE t")])
            expected.append("TRUNCATE t")
        elif name in prepared:
            verb, kept = chance.choice(["COMMIT", "ROLLBACK"]), prepared.pop(name)
            log.append([xa(verb, name)])
            expected += [kept] * (verb == "COMMIT")
        else:
            events, kept = work(9)
            log.append([xa("START", name), *events, xa("END", name), xa_prepare(name, kind == "one phase")])
            expected += [kept] * (kind == "one phase")
            prepared |= {name: kept} if kind == "xa" else {}
    return log, expected


@pytest.mark.parametrize("seed", range(25))
def test_resuming_from_any_position_gives_each_committed_entry_once(seed):
    chance = random.Random(seed)
    log, expected = random_log(chance)
    stops = {position.model_dump_json(): (position, taken) for position, taken in follow(log, seed=seed)}
    assert entries(log) == expected
    for position, taken in stops.values():
        resumed = list(follow(log, position, chance.random(), chance.choice([1, 4, 500]))) or [(position, [])]
        assert taken + resumed[-1][1] == expected
        assert (resumed[-1][0].gtids, resumed[-1][0].offset) == (f"{SERVER}:1-12", 0)
        again, more = chance.choice(resumed)
        assert taken + more + entries(log, again) == expected


def test_a_large_transaction_is_handed_on_in_parts():
    stops = list(follow([[*START, *(rows(n, ROW_BYTES) for n in range(50)), commit()]]))
    assert max(len(later) - len(earlier) for (_, earlier), (_, later) in itertools.pairwise(stops)) < 10
    assert all(position.offset == len(taken) for position, taken in stops if not position.gtids)


def test_a_large_prepared_transaction_becomes_one_gap_in_its_tables():
    transactions = Transactions(Position())
    for each in gtid(1), xa("START", "x"), table_map(), *[rows(1, ROW_BYTES)] * 99, xa_prepare("x"):
        transactions.feed([each])
        assert len(transactions.entries) < 40
    transactions.feed([gtid(2), xa("COMMIT", "x")])
    ((_, prepared),) = transactions.take()
    assert [gap.table_maps for _, gap in prepared.entries] == [{table_map()[19:-4]}]


def test_a_commit_whose_prepare_is_gone_is_one_gap():
    assert entries([[xa("COMMIT", "x")], [xa("ROLLBACK", "y")]]) == ["gap"]


@pytest.mark.parametrize("ending", [[query("ROLLBACK")], [xa("ROLLBACK", "x")], []])
def test_rows_that_were_logged_and_not_committed_become_a_gap(ending):
    assert entries([[*START, rows(1), *ending], [*START, rows(2), commit()]]) == ["gap", "2"]


def test_a_statement_outlives_a_rollback_to_a_savepoint():
    undone = [query("SAVEPOINT p"), rows(2), query("DELETE FROM myisam"), query("ROLLBACK TO p")]
    assert entries([[*START, rows(1), *undone, commit()]]) == ["1", "DELETE FROM myisam"]


@pytest.mark.parametrize(("names", "target"), [("é", "É"), ("eé", "e"), ("", "p")])
def test_a_savepoint_that_cant_be_told_by_its_name_leaves_a_gap(names, target):
    marked = [each for name in names for each in (query(f"SAVEPOINT `{name}`"), rows(name))]
    assert entries([[*START, rows(1), *marked, query(f"ROLLBACK TO `{target}`"), commit()]]) == ["gap"]


def test_an_incident_is_a_gap():
    assert entries([[event(ev.INCIDENT, b"\1\0\0")]]) == ["gap"]


def test_an_unknown_event_is_skipped_only_if_it_says_that_it_may_be():
    assert entries([[*START, event(99, flags=ev.IGNORABLE_FLAG), rows(1), commit()]]) == ["1"]
    with pytest.raises(CorruptLog, match="type 99"):
        entries([[*START, event(99), commit()]])
