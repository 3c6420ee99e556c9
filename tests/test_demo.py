import re
import signal
import socket
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import httpx2
import pytest

from binsync.cli.demo.shelf import Shelf
from tests.agent import TIMEOUT
from tests.faults import eventually


def test_the_demo_passes_its_checks_offers_commands_that_work_and_leaves_nothing_after_ctrl_c():
    command = [sys.executable, "-m", "binsync", "demo", "--keep"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as demo:
        try:
            shown = ""
            while "Ctrl-C stops" not in shown and (line := demo.stdout.readline()):
                shown += line
            assert "Ctrl-C stops" in shown, shown
            assert re.search(r"1 Gooseneck kettle +39.00 +39.00 +39.00 +-", shown)
            assert re.search(r"2 Hand grinder +Daybreak +Daybreak +Daybreak", shown)
            assert re.search(r"8 Enamel mug +9.50 +missing .*8 Enamel mug +9.50 +9.50 +9.50", shown, re.DOTALL)

            commands = "\n".join(re.findall(r"^ +((?:cd |\./).*)", shown, re.MULTILINE))
            # Without a PATH, so that no client of this machine's can be found.
            tried = subprocess.check_output(["/bin/sh", "-ec", commands], env={"PATH": "/nonexistent"}, text=True)
            assert tried.count("Camp stove") == 2
            assert "search: following" in tried

            with httpx2.Client(trust_env=False, timeout=TIMEOUT) as client:
                address = re.search(r"console: (\S+)", shown)[1]
                eventually(lambda: re.search(r"[1-9][\d.]* <small>writes/s", client.get(address).text))
        finally:
            demo.send_signal(signal.SIGINT)
        assert demo.wait(30) == 0

    assert not Path(re.search(r"Config: (.*)", shown)[1]).parent.exists()
    ports = re.findall(r"(?:is up on |http://)127.0.0.1:(\d+)", shown)
    assert len(ports) == 4
    for port in ports:
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", int(port)))


@pytest.mark.parametrize("sink", ["index", "copies"])
def test_the_demo_notices_a_stale_a_missing_and_an_orphaned_product(sink):
    price = Decimal(1)
    right = {"mysql": {1: price}, "index": {1: price}, "copies": {1: price}, "pages": set()}
    assert Shelf(**right).agrees
    for wrong in {1: price + 1}, {}, {1: price, 2: price}:
        assert not Shelf(**right | {sink: wrong}).agrees
