"""`preview` and `explain`. They run in this process, which spares a start of Python for each."""

from decimal import Decimal

import pytest

from binsync.cli import inspection
from binsync.config.loading import load
from binsync.errors import BinsyncError, ConfigError
from tests.agent import parse
from tests.engine.oracle import index, invalidation, mirror
from tests.faults import Proxy

SHOP = """
    CREATE TABLE brand (id INT PRIMARY KEY, name VARCHAR(20)); INSERT INTO brand VALUES (1, 'Crêpe');
    CREATE TABLE t (id INT PRIMARY KEY, brand_id INT, price DECIMAL(25, 2), state VARCHAR(9), secret VARCHAR(9));
    INSERT INTO t VALUES (1, 1, 1, 'draft', 'hush'), (2, 1, 12345678901234567890.10, 'live', 'hush'),
        (3, NULL, 3, 'live', 'hush')"""
JOINED = {
    "table": "t",
    "where": "state = 'live'",
    "fields": ["id", "price"],
    "include": {"brand": {"one": "brand", "join": {"brand_id": "id"}, "value": "name"}},
    "to": [
        {"sink": "search", "index": "t"},
        {"sink": "cache", "string": "t:{id}"},
        {"sink": "cache", "invalidate": "page:{id}"},
    ],
}
SECOND = {"id": 2, "price": Decimal("12345678901234567890.10"), "brand": "Crêpe"}


@pytest.fixture
def show(agent, capsys):
    def show(command, rule, key=None, status=0, json=False):
        returned = inspection.show(load(agent.file), rule, key, command == "explain", json)
        printed = capsys.readouterr().out
        assert returned == status, printed
        return {lane["lane"]: lane for lane in parse(printed)["lanes"]} if json else printed

    return show


def differences(lanes):
    return {lane: [entry["difference"] for entry in report["entries"]] for lane, report in lanes.items()}


def test_before_a_first_start_they_show_every_digit_and_write_nothing(db, agent, show, opensearch, redis_server):
    db.sql(SHOP)
    printed = agent.configure({"t": JOINED}).call("preview", "t", "--json").stdout
    assert printed.isascii()
    cache, search = parse(printed)["lanes"]
    assert (cache["key"], cache["invalidates"]) == (["2"], ["page:2"])
    assert search["entries"] == [{"index": "t", "entry": "2", "routing": None, "expected": SECOND, "failure": ""}]
    assert '"price": 12345678901234567890.10' in show("preview", "t", "2")
    assert "doesn't meet `where`" in show("preview", "t", "1")
    with pytest.raises(BinsyncError, match="no such row"):
        show("preview", "t", "9")
    explained = agent.call("explain", "t", "2", status=1).stdout
    assert "key t:2: missing" in explained
    assert "search: not started" in explained
    assert "hush" not in printed + explained
    assert redis_server.client.dbsize() == 0
    assert not opensearch.client.indices.get(index="*", expand_wildcards="all")


def test_explain_names_what_is_stale_and_what_is_orphaned(db, agent, show, opensearch, redis_server):
    db.sql(SHOP)
    agent.configure({"t": JOINED}).once()
    for key in "1", "2", "9":
        assert differences(show("explain", "t", key, json=True)) == {"cache": [""], "search": [""]}
    db.sql("UPDATE brand SET name = 'Wok'; DELETE FROM t WHERE id = 3")
    printed = show("explain", "t", "2", status=1)
    assert printed.count('brand: expected "Wok", found "Crêpe"') == 2
    assert "stopped, 2 transactions behind" in printed
    assert differences(show("explain", "t", "3", 1, json=True)) == {"cache": ["orphaned"], "search": ["orphaned"]}
    db.sql("UPDATE t SET state = 'draft'")
    assert show("explain", "t", "2", 1, json=True)["search"]["entries"][0]["actual"] == SECOND
    redis_server.client.set("t:1", "")
    assert differences(show("explain", "t", "1", 1, json=True)) == {"cache": ["orphaned"], "search": [""]}


def test_a_composite_key_is_written_as_in_an_id_and_a_dead_letter_is_shown(db, agent, show, opensearch):
    db.sql("""
        CREATE TABLE t (a VARCHAR(9), b INT, v VARCHAR(9), PRIMARY KEY (a, b));
        INSERT INTO t VALUES ('x:y', 1, '5'), ('z', 2, 'five')""")
    output = {"routing": "{b}", "mappings": {"properties": {"v": {"type": "long"}}}}
    agent.configure({"t": index("t", output), "by-v": index("t", {"index": "u", "routing": "{v}"})}).once()
    assert "id x%3Ay:1, routing 1: right" in show("explain", "t", "x%3Ay:1")
    assert "dead letter: index t, id z:2: failed to parse field [v]" in show("explain", "t", "z:2", status=1)
    with pytest.raises(ConfigError, match="write it as a:b"):
        show("explain", "t", "x:y:1")
    db.sql("DELETE FROM t")
    assert "routing 1: orphaned" in show("explain", "t", "x%3Ay:1", status=1)
    assert "`binsync verify` finds" in show("explain", "by-v", "x%3Ay:1")


def test_explain_shows_what_a_document_is_made_from_and_refuses_a_key_of_another_type(db, agent, show, redis_server):
    db.sql(SHOP)
    (agent.file.parent / "brief.py").write_text("def shape(d):\n return {'by': d.pop('brand')}")
    agent.configure({"t": JOINED | {"transform": "brief:shape", "to": JOINED["to"][1:]}})
    report = show("explain", "t", "2", 1, json=True)["cache"]
    assert (report["included"], report["transform_input"]) == ({"brand": "Crêpe"}, SECOND)
    assert report["entries"][0]["expected"] == {"by": "Crêpe"}
    assert "The transform's input: {" in show("explain", "t", "2", 1)
    assert show("explain", "t", "1", json=True)["cache"]["transform_input"] is None
    for key in "abc", "2.5", "02", "", "x'; --":
        with pytest.raises(ConfigError, match=r"(?s)can't be a value of `id`.*a whole number"):
            show("explain", "t", key)


def test_an_entry_that_another_rule_gives_is_no_orphan(db, agent, show, redis_server):
    db.sql(SHOP)
    agent.configure({state: mirror("t", where=f"state = '{state}'") for state in ("live", "draft")}).once()
    assert "by rule `draft`" in show("explain", "live", "1")


def test_rules_that_only_invalidate_show_their_keys_even_without_a_primary_key(db, agent, show, redis_server):
    db.sql(f"{SHOP}; CREATE TABLE vote (book INT); INSERT INTO vote VALUES (NULL), (7)")
    rules = {"t": invalidation("t", "brand:{brand_id}"), "vote": invalidation("vote", "votes:{book}")}
    agent.configure(rules | {"all": invalidation("vote", "votes")})
    assert "invalidates brand:1" in show("explain", "t", "2")
    assert "needs a NULL" in show("preview", "t", "3")
    assert "no such row" in show("explain", "t", "9")
    assert "invalidates votes:7" in show("preview", "vote")
    assert "invalidates votes" in show("preview", "all")
    with pytest.raises(ConfigError, match="has no key"):
        show("explain", "vote", "7")


def test_a_transforms_failure_is_shown(db, agent, show, redis_server):
    db.sql(SHOP)
    (agent.file.parent / "picky.py").write_text("def shape(d):\n return None if d['id'] < 3 else d['nope']")
    agent.configure({"t": mirror("t", transform="picky:shape")})
    assert "transform returns None" in show("preview", "t", "1")
    assert "KeyError at picky.py:2" in show("preview", "t", "3", 1, json=True)["cache"]["entries"][0]["failure"]
    agent.once()
    assert "dead letter: key t:3: the transform raised KeyError" in show("explain", "t", "3", 1)


def test_an_unreachable_sink_hides_neither_the_expected_entry_nor_the_other_sink(db, agent, show, redis_server):
    db.sql(SHOP)
    with Proxy(redis_server.port) as proxy:
        proxy.cut()
        sinks = {"cache": {"redis": redis_server.url}, "search": {"opensearch": f"http://127.0.0.1:{proxy.port}"}}
        agent.configure({"t": JOINED}, sinks=sinks)
        assert "index t, id 2" in show("preview", "t")
        lanes = show("explain", "t", "2", 1, json=True)
        printed = show("explain", "t", "2", 1)
    assert "no reply" in lanes["search"]["error"]
    assert lanes["search"]["entries"][0]["expected"] == SECOND
    assert differences(lanes)["cache"] == ["missing"]
    assert "search: unreachable" in printed
    assert "right" not in printed
