import os
import subprocess
from pathlib import Path
from unittest import mock

import pytest

from binsync.engine.runtime.lease import has_ended


@pytest.mark.parametrize("refusal", [PermissionError, FileNotFoundError], ids=["hidepid=1", "hidepid=2"])
def test_another_users_process_that_proc_hides_is_alive(refusal):
    with (
        mock.patch.object(Path, "read_text", side_effect=refusal),
        mock.patch.object(os, "kill", side_effect=PermissionError),
    ):
        assert not has_ended(os.getpid())


def test_a_process_has_ended_whether_or_not_it_was_reaped():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        assert not has_ended(process.pid)
        process.stdin.close()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        assert has_ended(process.pid)
    assert has_ended(process.pid)
