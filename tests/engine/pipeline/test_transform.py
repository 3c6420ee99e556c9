"""A rule's Python function, from the config to both sinks."""

import json
import os
import re
from decimal import Decimal

import pytest

from tests.agent import documents, keys
from tests.engine.oracle import mirror, reconciled, scaled
from tests.scenes import write_module

BOTH = [{"sink": "search", "index": "t"}, {"sink": "cache", "string": "t:{id}"}]
TABLE = "CREATE TABLE t (id INT PRIMARY KEY, word VARCHAR(20)); INSERT INTO t VALUES (1, 'a'), (2, 'b')"
NOISY = """
import codecs, subprocess, sys, time
print("loading")
subprocess.run(["echo", "child"])
sys.stdout = codecs.getwriter("utf-8")(sys.stdout.buffer)
time.sleep(0.2)

def shape(document):
    print("shaping")
    return document
"""
MOODY = """
import collections, decimal

def shape(document):
    word = document["word"]
    if word.startswith("raise"):
        raise ValueError(word + "\\ud800")
    odd = {"skip": None, "list": [], "set": {"a": {1}}, "nan": {"a": decimal.Decimal("NaN")}, "stamp": {"_binsync": 1}}
    return odd.get(word, {"letters": collections.Counter(word)})
"""


def test_it_sees_the_same_plain_types_from_a_select_and_from_the_log(db, agent, redis_server):
    db.sql("""CREATE TABLE t (
        id INT PRIMARY KEY, d DECIMAL(30, 2), f DOUBLE, b BLOB, s SET('x', 'y'), day DATE, zero DATE,
        j JSON, n JSON)""")
    insert = """SET sql_mode = '';
        INSERT INTO t VALUES (%s, 12345678901234567890.10, 0.5, 'ab', 'x,y', '2024-03-01', 0, '{"a": [1]}', 'null')"""
    db.sql(insert, [1])
    write_module(agent, "seen", "def types(d): return {k: [type(v).__name__, v] for k, v in d.items() if k != 'id'}")
    with agent.configure({"t": mirror("t", fields=["*", "id > 0 AS yes"], transform="seen:types")}).running():
        db.sql(insert, [2])
        agent.wait()
    seen = {
        "d": ["Decimal", Decimal("12345678901234567890.10")],
        "f": ["float", Decimal("0.5")],
        "b": ["str", "YWI="],
        "s": ["list", ["x", "y"]],
        "day": ["str", "2024-03-01"],
        "zero": ["NoneType", None],
        "j": ["dict", {"a": [1]}],
        "n": ["NoneType", None],
        "yes": ["bool", True],
    }
    assert keys(redis_server) == {"t:1": seen, "t:2": seen}


def test_what_it_prints_stays_out_of_a_result_and_verify_sends_its_failures_to_the_dlq(db, agent, redis_server):
    db.sql(TABLE)
    write_module(agent, "loud", "print('loading')\ndef shape(d):\n print('shaping')\n return {'n': 1 // (d['id'] - 1)}")
    assert not agent.configure({"t": mirror("t", transform="loud:shape")}).once().stdout
    done = agent.call("verify", "--json", status=1)
    assert not json.loads(done.stdout)["ok"]
    assert "loading" in done.stderr and "shaping" in done.stderr
    letter = "`binsync dlq list` gives the reasons for 1 dead letter."
    assert agent.call("verify", status=1).stdout.endswith(f"1 difference. {letter}\n")
    redis_server.client.delete("t:2")
    assert f"{letter} `binsync verify --repair` would write 1 entry from" in agent.call("verify", status=1).stdout


def test_no_way_of_printing_reaches_a_result_though_two_lanes_import_at_once(db, agent):
    db.sql(TABLE)
    write_module(agent, "noisy", NOISY)
    agent.configure({"t": mirror("t", transform="noisy:shape", to=BOTH)}).once()
    for command in ["status"], ["preview", "t"], ["check"], ["verify"]:
        done = agent.call(*command, "--json")
        assert json.loads(done.stdout) and "loading\nchild\n" in done.stderr


def test_none_deletes_and_a_failure_is_a_dead_letter_until_the_row_changes(db, agent, opensearch, redis_server):
    db.sql(f"{TABLE}; INSERT INTO t VALUES (3, 'skip'), (4, 'raise s3cret')")
    write_module(agent, "moody", MOODY)
    with agent.configure({"t": mirror("t", transform="moody:shape", to=BOTH)}).running():
        db.sql("""
            UPDATE t SET word = 'skip' WHERE id = 1; UPDATE t SET word = 'raise s3cret' WHERE id = 2;
            UPDATE t SET word = 'cc' WHERE id = 3;
            INSERT INTO t VALUES (5, 'list'), (6, 'set'), (7, 'nan'), (8, 'stamp')
        """)
        agent.wait()
        assert documents(opensearch, "t") == {"3": {"letters": {"c": 2}}}
        assert keys(redis_server) == {"t:3": {"letters": {"c": 2}}}
        letters = {(each["lane"], *each["key"]): each["reason"] for each in agent.json("dlq", "list")}
        assert letters.keys() == {(lane, id) for lane in ("cache", "search") for id in "245678"}
        assert "ValueError at moody.py:7" in letters["search", "2"]
        assert "a set has no JSON form" in letters["cache", "6"]

        db.sql("UPDATE t SET word = IF(id = 2, 'b', 'skip') WHERE id <> 3")
        agent.wait()
    assert documents(opensearch, "t").keys() == {"2", "3"}
    assert agent.json("dlq", "list") == []
    assert agent.json("verify")["ok"]
    assert "s3cret" not in agent.log


def test_it_may_change_an_included_object_that_documents_share(db, agent, opensearch, redis_server):
    db.sql("""
        CREATE TABLE brand (id INT PRIMARY KEY, fee DECIMAL(5, 2)); INSERT INTO brand VALUES (1, 1.10), (2, 0);
        CREATE TABLE t (
            id INT PRIMARY KEY, brand_id INT, FOREIGN KEY (brand_id) REFERENCES brand (id) ON DELETE SET NULL);
        INSERT INTO t VALUES (1, 1), (2, 1), (3, 2)""")
    source = """
def add(document):
    if brand := document["brand"]:
        if not brand["fee"]:
            return None
        brand["fee"] += document["id"]
    return document
"""
    write_module(agent, "fees", source)
    include = {"brand": {"one": "brand", "fields": ["fee"]}}
    with agent.configure({"t": mirror("t", fields=["id"], include=include, transform="fees:add", to=BOTH)}).running():
        assert documents(opensearch, "t").keys() == {"1", "2"}
        db.sql("UPDATE brand SET fee = 2.20 WHERE id = 1; DELETE FROM brand WHERE id = 2")
        agent.wait()
    brands = {1: {"fee": Decimal("3.20")}, 2: {"fee": Decimal("4.20")}, 3: None}
    assert documents(opensearch, "t") == {str(id): {"id": id, "brand": brand} for id, brand in brands.items()}
    assert keys(redis_server) == {f"t:{id}": {"id": id, "brand": brand} for id, brand in brands.items()}
    redis_server.client.set("t:1", json.dumps({"id": 1, "brand": {"fee": 2.2}}))
    assert re.findall(r"stale +row (\d)", agent.call("verify", status=1).stdout) == ["1"]


def test_an_edit_reconciles_its_rule_alone_and_wait_tells_of_an_agent_that_has_the_old_code(
    db, agent, redis_server, monkeypatch
):
    def edit(number):
        write_module(agent, "edited", f"def shape(document): return {{'n': {number}}}")
        os.utime(agent.file.parent / "edited.py", (1e9, 1e9))  # As in an image whose files all have one time.

    db.sql(TABLE)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    edit(1)
    write_module(agent, "kept", "def shape(document): return document")
    agent.configure({name: mirror("t", f"{name}:{{id}}", transform=f"{name}:shape") for name in ("edited", "kept")})
    process = agent.start()
    agent.call("wait")
    edit(2)
    with scaled(agent, "binsync.engine.runtime.catch_up.OTHER_RULES_SECONDS", 0.01):
        assert "restart it" in agent.call("wait", status=1).stderr
    edit("(")
    assert "SyntaxError" in agent.call("wait", status=2).stderr
    process.terminate()
    process.wait()
    edit(2)
    agent.once()
    assert keys(redis_server)["edited:1"] == {"n": 2}
    assert reconciled(agent) == {"edited"}


def test_a_name_that_gives_no_function_is_a_config_error_with_its_line(db, agent, redis_server):
    db.sql(TABLE)
    write_module(agent, "fine", "def shape(d): return d\nasync def later(d): return d")
    write_module(agent, "broken", "\n1 / 0")
    faults = {
        "absent:shape": "No module named 'absent'",
        "fine:shap": "did you mean `shape`",
        "fine:later": "plain function",
        "broken:shape": "ZeroDivisionError at broken.py:2",
    }
    agent.configure({f"r{n}": mirror("t", f"r{n}:{{id}}", transform=name) for n, name in enumerate(faults)})
    said = dict(re.findall(r"shop\.yaml:(\d+): (.*)", agent.once(status=2).stderr))
    lines = agent.file.read_text().splitlines()
    for name, cause in faults.items():
        assert cause in said[str(lines.index(f"    transform: {name}") + 1)]
    assert redis_server.client.dbsize() == 0


@pytest.mark.parametrize("include", [{}, {"twin": {"one": "t", "join": {"id": "id"}, "value": "word"}}])
def test_it_is_not_called_for_an_update_of_other_columns(db, agent, redis_server, include):
    db.sql(f"{TABLE}; ALTER TABLE t ADD seen INT")
    write_module(agent, "counted", "def shape(document):\n print('called')\n return document")
    rules = {"t": mirror("t", fields=["id", "word"], include=include, transform="counted:shape")}
    assert "called" in agent.configure(rules | {"all": mirror("t", "all:{id}")}).once().stderr
    db.sql("UPDATE t SET seen = 1")
    assert "called" not in agent.once().stderr
    db.sql("UPDATE t SET word = 'c'")
    agent.once()
    assert keys(redis_server)["t:1"]["word"] == "c"


def test_verify_finds_and_repairs_the_entry_of_a_row_that_it_drops(db, agent, redis_server):
    db.sql(TABLE)
    write_module(agent, "dropping", "def shape(document): return None")
    agent.configure({"t": mirror("t", transform="dropping:shape")}).once()
    redis_server.client.set("t:1", "{}")
    assert "orphaned" in agent.call("verify", "--repair").stdout
    assert keys(redis_server) == {}


def test_neither_an_upgrade_nor_an_edit_of_its_comments_copies_anything(db, agent, redis_server):
    db.sql(TABLE)
    write_module(agent, "plain", "def shape(document): return document")
    agent.configure({"t": mirror("t", transform="plain:shape")}).once()
    released = json.loads(redis_server.client.hget("binsync:shop:cache:state", "checkpoint"))
    del released["rules"]["t"]["code"]
    redis_server.client.hset("binsync:shop:cache:state", "checkpoint", json.dumps(released))
    agent.once()
    write_module(agent, "plain", '# Why.\n\ndef shape(document):\n    """What."""\n    return document\n')
    with agent.running():
        assert not reconciled(agent)
        write_module(agent, "plain", "def shape(document): return document  # The running agent has the same code.")
        agent.call("wait")
        agent.call("resync", "t")
    assert reconciled(agent) == {"t"}
