import json
import os
import pty
import re
import signal
import subprocess

from binsync.source.server.gtid import GtidSet
from tests.changes.logs import COMMAND, TABLE, call, executed, new_file

HOSTILE = "\x1b[2J\x9b\x7f\n"


def test_a_pipe_gets_json_lines_with_the_documents_values(db, agent):
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, price DECIMAL(5, 2), raw BLOB, day DATE, v TEXT)")
    path, start = new_file(db), executed(db)
    db.sql("SET sql_mode = ''; INSERT INTO t VALUES (1, 19.9, 'ab', '0000-00-00', %s); TRUNCATE t", [HOSTILE])
    agent.configure(
        {"r": {"table": "t", "to": [{"sink": "cache", "invalidate": "t:{id}"}]}},
        sinks={"cache": {"redis": "redis://unused"}},
    )
    done = call("-c", agent.file, "--after", start, "--once", "--table", "t", "--table", "typo")
    insert, ddl, gap = map(json.loads, done.stdout.splitlines())
    assert list(insert) == ["op", "table", "gtid", "ts", "before", "after"]
    assert insert["after"] == {"id": 1, "price": 19.9, "raw": "YWI=", "day": None, "v": HOSTILE}
    assert '"price":19.90,' in done.stdout and not re.search("[\x1b\x7f\x9b]", done.stdout)
    assert (ddl["statement"], gap["op"], gap["table"]) == ("TRUNCATE t", "gap", f"{db.name}.t")
    assert f"no table matches `{db.name}.typo`" in done.stderr
    assert done.stderr.endswith(f"--after {GtidSet.parse(executed(db))}\n")
    assert call("--file", path).stdout == done.stdout


def test_a_terminal_gets_a_harmless_diff_at_once_and_ctrl_c_is_quiet(db):
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, same INT, v TEXT, `a\x1bb` TEXT)")
    db.sql("INSERT INTO t VALUES (7, 1, 'old', CONCAT(REPEAT('x', 900), 'A'))")
    screen, terminal = pty.openpty()
    settings = {**os.environ, "NO_COLOR": "1"}
    with subprocess.Popen([*COMMAND, db.url], stdout=terminal, stderr=subprocess.PIPE, env=settings) as process:
        try:
            assert process.stderr.readline().startswith(b"Following")
            db.sql("UPDATE t SET v = %s, `a\x1bb` = CONCAT(REPEAT('x', 900), 'B')", [HOSTILE + "\u202e"])
            shown = b""
            while shown.count(b"\n") < 6:
                shown += os.read(screen, 4096)
        finally:
            process.send_signal(signal.SIGINT)
        assert process.stderr.read() == b"" and process.wait() == 0
    os.close(screen), os.close(terminal)
    assert shown.decode().splitlines()[1:] == [
        f"update {db.name}.t id=7",
        '  - v    "old"',
        r'  + v    "\u001b[2J\x9b\x7f\n\u202e"',
        rf'  - a\x1bb  ...{"x" * 40}A" (903 characters)',
        rf'  + a\x1bb  ...{"x" * 40}B" (903 characters)',
    ]


def test_a_closed_pipe_ends_it_quietly_even_while_the_log_is_idle(db):
    db.sql(TABLE)
    command = [*COMMAND, db.url, "--after", executed(db)]
    db.sql("INSERT INTO t VALUES (1, '')")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert json.loads(process.stdout.readline())["op"] == "insert"
            process.stdout.close()
            assert process.wait(30) == 0 and process.stderr.read() == b""
        finally:
            process.kill()


def test_files_and_urls_are_not_taken_for_each_other():
    assert "--file before" in call("binlog.000001", status=2).stderr
    assert "hunter2" not in call("--file", "mysql://a:hunter2@db", status=2).stderr


def test_a_url_takes_its_password_from_the_environment_and_a_mistyped_database_is_named(db, monkeypatch):
    bare = f"mysql://{db.address.user}@{db.address.host}:{db.address.port}/{db.name}"
    monkeypatch.setenv("MYSQL_PASSWORD", db.address.password)
    assert call(bare, "--once").stderr.startswith("To go on from here")
    monkeypatch.setenv("MYSQL_PASSWORD", "that of another server")
    assert f"no database `{db.name}x` at present; did you mean `{db.name}`" in call(f"{db.url}x", "--once").stderr
