"""What statements, DDL and edits cost on real servers: the rows that binsync reads, and the keys that it deletes."""

import shutil
import subprocess
from collections import Counter

import pytest

from binsync.errors import BinsyncError
from tests.agent import documents, keys, rows_read
from tests.engine.oracle import cache, cached, following, index, live_and_stopped, mirrored, reconciled, selected

IDS = 1, 2, 3
ENTRIES, PAGES = {"sink": "cache", "string": "{_table}:{id}"}, {"sink": "cache", "invalidate": "page:{_table}:{id}"}
COLUMNS = "id INT PRIMARY KEY, name VARCHAR(9), size INT, state ENUM('a', 'b')"
ROWS = "(1, 'café', 10, 'a'), (2, 'hall', NULL, 'b'), (3, 'attic', 300, 'b')"
needs_toolkit = pytest.mark.skipif(not shutil.which("pt-table-checksum"), reason="percona-toolkit is not installed")


def create(db, *names, options=""):
    db.sql("; ".join(f"CREATE TABLE {name} ({COLUMNS}) {options}; INSERT INTO {name} VALUES {ROWS}" for name in names))


def rule(table, *outputs, **options):
    return {"table": table, "fields": ["id", "name", "size", "state"], "to": [*(outputs or (ENTRIES, PAGES))]} | options


def pages(*tables):
    return {f"page:{table}:{id}" for table in tables for id in IDS}


def entries(db, *tables):
    queries = ((f"SELECT id, name, size, state FROM {name}", f"{name}:{{id}}") for name in tables)
    return {key: row for each in queries for key, row in selected(db, *each).items()}


def held(redis_server):
    return {key: value for key, value in keys(redis_server).items() if value != "cached"}


def fetched(db):
    """The rows that anyone has read, by table."""
    query = "SELECT object_name, count_fetch FROM performance_schema.table_io_waits_summary_by_table"
    return Counter(dict(db.sql(f"{query} WHERE object_schema = %s", [db.name])))


def tables_read(db, settle):
    """Only a stopped agent's reads can be told from those of the statements, so add `reconciled` for a live one."""
    before = fetched(db)
    settle()
    return set(fetched(db) - before)


def percona(db, tool, *options, table=""):
    target = f"h={db.address.host},P={db.server.port},u=root" + f",D={db.name},t={table}" * bool(table)
    command = [tool, "--no-version-check", "--recursion-method=none", *options, target]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def databases(db):
    """Gives the names of new ones."""
    yield lambda *ends: [f"{db.name}_{end}" for end in ends]
    for (name,) in db.sql("SHOW DATABASES LIKE %s", [f"{db.name}\\_%"]):
        db.sql(f"DROP DATABASE {name}")


@live_and_stopped
def test_a_statement_costs_nothing_unless_it_may_have_written_a_followed_table(
    db, agent, redis_server, databases, live
):
    (other,) = databases("other")
    create(db, "t", "noise")
    db.sql(f"""
        CREATE DATABASE {other}; CREATE TABLE {other}.plain (n INT); CREATE TABLE {other}.wired (n INT);
        CREATE TRIGGER {other}.g AFTER INSERT ON {other}.wired FOR EACH ROW UPDATE {db.name}.t SET size = NEW.n""")
    agent.configure({"t": rule("t")}, source={"url": db.url, "ignore_statements": ["noi*"]})
    with following(agent, live) as settle:
        cache(redis_server, *pages("t"))
        db.sql("SET binlog_format = STATEMENT; UPDATE noise SET size = 1")
        if not db.server.mariadb:  # It doesn't log which databases a statement used.
            db.sql(f"SET binlog_format = STATEMENT; INSERT INTO {other}.plain VALUES (1)")
        assert (tables_read(db, settle), reconciled(agent), cached(redis_server)) == (set(), set(), pages("t"))
        db.sql(f"SET binlog_format = STATEMENT; USE {other}; INSERT INTO wired VALUES (7)")
        settle()
    assert keys(redis_server) == entries(db, "t")


@needs_toolkit
@live_and_stopped
def test_percona_tools_cost_nothing_unless_they_change_values(db, agent, redis_server, live):
    tables = "indexed", "retyped", "swapped"
    create(db, *tables)
    with following(agent.configure({name: rule(name) for name in tables}), live) as settle:
        cache(redis_server, *pages(*tables))
        percona(db, "pt-table-checksum", "--no-check-binlog-format", f"--databases={db.name}")
        assert db.sql("SELECT 1 FROM percona.checksums WHERE db = %s", [db.name])
        percona(db, "pt-online-schema-change", "--execute", "--alter", "ADD INDEX (name)", table="indexed")
        assert (tables_read(db, settle), reconciled(agent), cached(redis_server)) == (set(), set(), pages(*tables))
        percona(db, "pt-online-schema-change", "--execute", "--alter", "MODIFY size VARCHAR(9)", table="retyped")
        # The tool takes its triggers away, so this copy misses the update.
        unswapped = "--no-swap-tables", "--no-drop-new-table"
        percona(db, "pt-online-schema-change", "--execute", *unswapped, "--alter", "ADD KEY (name)", table="swapped")
        db.sql("UPDATE swapped SET size = 0 WHERE id = 1; RENAME TABLE swapped TO old, _swapped_new TO swapped")
        settle()
    assert (held(redis_server), cached(redis_server)) == (entries(db, *tables), pages("indexed"))


HARMLESS = {
    "added": "ALTER TABLE @ ADD floor INT NOT NULL DEFAULT 2 FIRST",
    "widened": "ALTER TABLE @ MODIFY name VARCHAR(300), CHANGE size size BIGINT",
    "rekeyed": "ALTER TABLE @ MODIFY id BIGINT",
    "labelled": "ALTER TABLE @ MODIFY state ENUM('a', 'b', 'c')",
    "commented": "ALTER TABLE @ COMMENT 'x', MODIFY size INT DEFAULT 5 COMMENT 'y'",
    "ensured": "CREATE TABLE IF NOT EXISTS @ (id INT UNIQUE)",
}
HARMFUL = {
    "squeezed": "ALTER TABLE @ MODIFY name VARCHAR(2); ALTER TABLE @ MODIFY name VARCHAR(20)",
    "refilled": "ALTER TABLE @ DROP size; ALTER TABLE @ ADD size INT",
    "replaced": "ALTER TABLE @ DROP size, ADD size INT DEFAULT 1, ALGORITHM = COPY",
    "required": "ALTER TABLE @ MODIFY size INT NOT NULL",
    "reordered": "ALTER TABLE @ MODIFY state ENUM('b', 'a')",
    "relabelled": "ALTER TABLE @ MODIFY state ENUM('a', 'c', 'd')",
    "cascaded": """
        CREATE TABLE parent (id INT PRIMARY KEY) SELECT id FROM @;
        ALTER TABLE @ ADD CONSTRAINT f FOREIGN KEY (id) REFERENCES parent (id) ON DELETE CASCADE;
        DELETE FROM parent; ALTER TABLE @ DROP FOREIGN KEY f""",
}


@live_and_stopped
def test_ddl_costs_nothing_unless_it_may_have_changed_a_value(db, agent, redis_server, live):
    changes = HARMLESS | HARMFUL
    create(db, *changes)
    with following(agent.configure({name: rule(name) for name in changes}), live) as settle:
        cache(redis_server, *pages(*changes))
        db.sql("; ".join(["SET sql_mode = ''", *(sql.replace("@", name) for name, sql in changes.items())]))
        assert tables_read(db, settle).isdisjoint(HARMLESS)
    assert (held(redis_server), cached(redis_server)) == (entries(db, *changes), pages(*HARMLESS))
    assert reconciled(agent) == {*HARMFUL}


def test_a_wider_number_costs_an_index_only_if_its_field_cannot_take_it(db, agent, opensearch):
    for name in "calm", "part":
        db.sql(f"CREATE TABLE {name} (id INT PRIMARY KEY, n DECIMAL(8, 0)); INSERT INTO {name} VALUES (1, 1)")
    create(db, "t")
    include = {"part": {"one": "part", "join": {"id": "id"}, "fields": ["n"]}}
    agent.configure({"calm": index("calm"), "t": index("t", include=include)}).once()
    db.sql(f"""
        ALTER TABLE calm MODIFY n DECIMAL(12, 0), MODIFY id BIGINT;
        ALTER TABLE part MODIFY n DECIMAL(30, 0); UPDATE part SET n = {10**29}""")
    assert "calm" not in tables_read(db, agent.once)
    assert documents(opensearch, "t")["1"]["part"] == {"n": 10**29}


@live_and_stopped
def test_a_dropped_partition_deletes_only_what_its_rows_gave(db, agent, redis_server, opensearch, live):
    ranges = "PARTITION low VALUES LESS THAN (2), PARTITION high VALUES LESS THAN (9)"
    create(db, "t", options=f"PARTITION BY RANGE (id) ({ranges})")
    outputs = ENTRIES, PAGES, {"sink": "cache", "invalidate": "list:{state}"}, {"sink": "search", "index": "t"}
    with following(agent.configure({"t": rule("t", *outputs)}), live) as settle:
        cache(redis_server, *pages("t"), "list:a")
        versions = [opensearch.client.get(index="t", id=id)["_seq_no"] for id in (2, 3)]
        db.sql("ALTER TABLE t DROP PARTITION low")
        settle()
    assert (held(redis_server), cached(redis_server)) == (entries(db, "t"), {"page:t:2", "page:t:3"})
    assert documents(opensearch, "t") == selected(db, "SELECT * FROM t")
    assert [opensearch.client.get(index="t", id=id)["_seq_no"] for id in (2, 3)] == versions


def test_a_row_outside_where_does_not_keep_the_key_of_a_dropped_one(db, agent, redis_server):
    create(db, "t", options="PARTITION BY LIST (id) (PARTITION low VALUES IN (1), PARTITION high VALUES IN (2, 3))")
    agent.configure({"t": rule("t", PAGES, where="name <> 'draft'")}).once()
    cache(redis_server, *pages("t"))
    db.sql("ALTER TABLE t TRUNCATE PARTITION low; INSERT INTO t (id, name) VALUES (1, 'draft')")
    agent.once()
    assert cached(redis_server) == {"page:t:2", "page:t:3"}


@live_and_stopped
def test_a_tenant_that_is_made_altered_or_dropped_costs_the_others_nothing(db, agent, redis_server, databases, live):
    calm, altered, dropped, made, left_out = databases("calm", "altered", "dropped", "made", "left_out")
    for name in calm, altered, dropped, left_out:
        db.sql(f"CREATE DATABASE {name}")
        create(db, f"{name}.t")
    outputs = {"sink": "cache", "string": "{_db}:{id}"}, {"sink": "cache", "invalidate": "page:{_db}:{id}"}
    agent.configure({"t": rule(f"{db.name}_*.t", *outputs, fields="*", exclude=["*_left_out.t"])})
    with following(agent, live) as settle:
        cache(redis_server, *pages(calm, altered, dropped, left_out))
        before = rows_read(watched := type(db)(db.server, calm))
        db.sql(f"""
            CREATE DATABASE {made}; CREATE TABLE {made}.t (id INT PRIMARY KEY, name VARCHAR(9), size INT);
            INSERT INTO {made}.t VALUES (1, 'new', 1); ALTER TABLE {made}.t ADD state ENUM('a', 'b') DEFAULT 'b';
            ALTER TABLE {altered}.t DROP size; DROP DATABASE {dropped}; TRUNCATE {left_out}.t""")
        settle()
    assert (rows_read(watched) - before, cached(redis_server)) == (0, pages(calm, left_out))
    found = (selected(db, f"SELECT * FROM {name}.t", f"{name}:{{id}}") for name in (calm, altered, made))
    assert held(redis_server) == {key: row for each in found for key, row in each.items()}


@live_and_stopped
def test_a_stray_table_is_skipped_and_one_that_stops_fitting_is_paused_alone(db, agent, redis_server, opensearch, live):
    def assert_holds(expected):
        assert held(redis_server) == documents(opensearch, "t") == expected

    create(db, "t_calm", "t_broken")
    search = {"sink": "search", "index": "t", "id": "{_table}:{id}"}
    with following(agent.configure({"t": rule("t_*", ENTRIES, PAGES, search)}), live) as settle:
        cache(redis_server, *pages("t_calm", "t_broken"))
        db.sql("CREATE TABLE t_stray (id INT PRIMARY KEY); INSERT INTO t_stray VALUES (1)")
        assert (tables_read(db, settle), reconciled(agent)) == (set(), set())
        kept = entries(db, "t_broken")
        db.sql("""
            ALTER TABLE t_stray ADD (name VARCHAR(9), size INT, state ENUM('a', 'b'));
            ALTER TABLE t_broken RENAME COLUMN size TO area; DELETE FROM t_broken WHERE id = 1""")
        if live:
            with pytest.raises(BinsyncError, match=r"paused for .*t_broken"):
                agent.wait()
        else:
            agent.once(status=1)
        assert "t_broken" in agent.call("wait", status=1).stderr
        assert_holds(kept | entries(db, "t_calm", "t_stray"))
        assert cached(redis_server) == pages("t_calm")
        db.sql("SET sql_log_bin = 0; DELETE FROM t_calm WHERE id = 1")
        agent.call("resync", status=1)
        assert_holds(kept | entries(db, "t_calm", "t_stray"))
        db.sql("ALTER TABLE t_broken RENAME COLUMN area TO size")
        settle()
    assert_holds(entries(db, "t_calm", "t_stray", "t_broken"))


def test_an_edit_costs_only_the_output_that_it_changed(db, agent, redis_server, opensearch):
    def cost(**rules):
        """The lanes that copied, and the keys deleted. A safeguard also reads a sample of an edited rule's rows."""
        cache(redis_server, *filled)
        agent.log_file.write_text("")
        agent.configure(rules).once()
        return {each["lane"] for each in agent.events("copying")}, filled - cached(redis_server)

    create(db, "t")
    search, second = {"sink": "search", "index": "t"}, {"sink": "cache", "invalidate": "second:{id}"}
    filled, b = pages("t") | {"second:1"}, rule("t", ENTRIES)
    agent.configure({"a": rule("t", search, PAGES, fields=["id"]), "b": b}).once()
    assert cost(a=rule("t", search, PAGES), b=b) == ({"search"}, set())
    assert documents(opensearch, "t") == selected(db, "SELECT * FROM t")
    assert cost(a=rule("t", search, PAGES), b=rule("t", ENTRIES, second)) == (set(), {"second:1"})
    b = rule("t", ENTRIES, second | {"again_after": 0.1})
    assert cost(a=rule("t", search, PAGES), b=b) == (set(), set())
    db.sql("DELETE FROM t WHERE id = 2")
    # A document names its rule, and a plain key doesn't.
    assert cost(new_a=rule("t", search, PAGES), new_b=b) == ({"search"}, {"page:t:2"})
    assert held(redis_server) == mirrored(db, "t")
    assert documents(opensearch, "t") == selected(db, "SELECT * FROM t")


def test_an_edit_of_exclude_costs_only_the_tables_that_come_and_go(db, agent, redis_server):
    create(db, "t_stays", "t_comes", "t_goes")
    agent.configure({"t": rule("t_*", exclude=["t_comes"])}).once()
    cache(redis_server, *pages("t_stays", "t_comes", "t_goes"))
    agent.configure({"t": rule("t_*", exclude=["t_goes"])}).once()
    assert (held(redis_server), cached(redis_server)) == (entries(db, "t_stays", "t_comes"), pages("t_stays", "t_goes"))
    assert [each["cause"] for each in agent.events("reconciling")] == ["first start"]


def test_a_dropped_tenant_leaves_no_entry_or_member_while_another_is_paused(db, agent, redis_server):
    create(db, "t_calm", "t_broken", "t_gone")
    members = {"sink": "cache", "set": "ids:{_table}", "member": "{id}"}
    agent.configure({"t": rule("t_*", ENTRIES, members)}).once()
    db.sql("ALTER TABLE t_broken RENAME COLUMN size TO area; DROP TABLE t_gone; TRUNCATE t_calm")
    agent.once(status=1)
    found = {key.decode() for key in redis_server.client.scan_iter() if not key.startswith(b"binsync:")}
    assert found == {"ids:t_broken", *(f"t_broken:{id}" for id in IDS)}


@live_and_stopped
def test_a_new_cascading_key_costs_redis_nothing(db, agent, redis_server, live):
    create(db, "t")
    db.sql("CREATE TABLE sizes (id INT PRIMARY KEY); INSERT INTO sizes VALUES (10), (300)")
    with following(agent.configure({"t": rule("t")}), live) as settle:
        cache(redis_server, *pages("t"))
        db.sql("ALTER TABLE t ADD FOREIGN KEY (size) REFERENCES sizes (id) ON DELETE CASCADE")
        settle()
        assert (reconciled(agent), cached(redis_server)) == (set(), pages("t"))
        db.sql("DELETE FROM sizes WHERE id = 10")
        settle()
        assert (held(redis_server), cached(redis_server)) == (entries(db, "t"), pages("t") - {"page:t:1"})


def test_a_tenant_whose_included_table_is_made_first_is_no_restore(db, agent, redis_server, databases):
    first, second = databases("first", "second")
    tables = "CREATE TABLE owner (id INT PRIMARY KEY); CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (9)"
    db.sql(f"CREATE DATABASE {first}; USE {first}; {tables}")
    include = {"owners": {"count": "owner", "join": {"id": "id"}}}
    pattern = {"table": f"{db.name}_*.t", "include": include, "to": [{"sink": "cache", "invalidate": "page:{id}"}]}
    with agent.configure({"t": pattern}).running():
        cache(redis_server, "page:1")
        db.sql(f"CREATE DATABASE {second}; USE {second}; {tables}")
        agent.wait()
    agent.once()
    assert (reconciled(agent), cached(redis_server)) == (set(), {"page:1"})
