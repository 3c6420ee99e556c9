"""Commands whose standard streams are closed or full."""

import json
import os
import pty
import signal
import subprocess
import termios
from subprocess import DEVNULL, PIPE

import pytest

from tests.agent import TIMEOUT
from tests.forking import BINSYNC
from tests.scenes import STRING, fill, rule, write_module
from tests.terminals import rest_of

CHATTY = """
import subprocess
print("loading")
subprocess.run(["echo", "child"])

def shape(document):
    print("shaping")
    return document
"""
FULL = "the output can't be written: No space left on device\n"


def redirected(redirection, command):
    script = ["sh", "-c", f'exec "$@" {redirection}', "sh", *command]
    return subprocess.run(script, capture_output=True, text=True, timeout=TIMEOUT)


@pytest.fixture
def chatty(db, agent):
    fill(db)
    write_module(agent, "chatty", CHATTY)
    return agent.configure({"t": rule(STRING, transform="chatty:shape")})


@pytest.mark.parametrize(("redirection", "status", "complaint"), [(">/dev/full", 1, FULL), ("<&- >&-", 0, "")])
def test_a_result_that_has_nowhere_to_go_is_no_bug(redirection, status, complaint):
    done = redirected(redirection, [*BINSYNC, "schema"])
    assert (done.returncode, done.stderr) == (status, complaint)


def test_a_report_names_a_full_disk(chatty):
    assert redirected(">/dev/full", chatty.command("check")).stderr.endswith(FULL)


@pytest.mark.parametrize("redirection", ["2>/dev/full", "2>&-"])
def test_a_log_that_takes_nothing_fails_no_row_and_spoils_no_result(chatty, redis_server, redirection):
    assert redirected(redirection, chatty.command("run", "--once")).returncode == 0
    assert redis_server.client.exists("t:1", "t:2", "t:3") == 3
    assert json.loads(redirected(redirection, chatty.command("status", "--json")).stdout)["lanes"]


def test_the_board_fills_its_own_terminal_and_leaves_a_transforms_words_to_standard_error(chatty):
    chatty.once()
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (50, 200))
    command, settings = chatty.command("status", "--watch"), {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(command, stdin=DEVNULL, stdout=terminal, stderr=PIPE, env=settings) as process:
        try:
            shown = b""
            while b"stopped" not in shown:
                shown += os.read(screen, 1 << 16)
        finally:
            process.send_signal(signal.SIGINT)
        shown += rest_of(screen, terminal)
        assert process.stderr.read() == b"loading\nchild\n"
    assert b"BACKFILL" in shown and b"loading" not in shown
