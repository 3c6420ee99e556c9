"""The files in format1/ are what released versions have stored. They must never be edited to suit the code."""

import json
from pathlib import Path

import pytest

from binsync.errors import BinsyncError
from binsync.model.checkpoint import Checkpoint, DeadLetter, Lease, Request
from binsync.model.schema import TableName
from binsync.model.stored import FORMAT
from tests.scenes import STRING, fill, rule

RECORDS = {"checkpoint": Checkpoint, "lease": Lease, "request": Request, "dead_letter": DeadLetter}


def holds(new, old):
    """Later versions may add members."""
    if isinstance(old, dict):
        return all(name in new and holds(new[name], value) for name, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize("name", RECORDS)
def test_records_of_format_1_open_whole(name):
    text = (Path(__file__).parent / "format1" / f"{name}.json").read_bytes()
    assert holds(json.loads(RECORDS[name].decode(text).encode()), json.loads(text))


@pytest.mark.parametrize(
    "members",
    [{}, {"missed": {"rule": [TableName("shop", "t")]}}, {"clock": 1 << 70}, {"source_notes": 'é "\\\n\x00😀'}],
    ids=["plain", "a named tuple", "a huge number", "odd characters"],
)
def test_a_checkpoint_is_encoded_as_pydantic_would(members):
    checkpoint = Checkpoint.decode((Path(__file__).parent / "format1" / "checkpoint.json").read_bytes())
    checkpoint = checkpoint.model_copy(update=members)
    assert [*json.loads(checkpoint.encode()).items()] == [*json.loads(checkpoint.model_dump_json()).items()]
    assert Checkpoint.decode(checkpoint.encode()).model_dump() == checkpoint.model_dump()


@pytest.mark.parametrize("record", RECORDS.values())
def test_a_newer_or_damaged_record_gets_a_clear_error(record):
    with pytest.raises(BinsyncError, match="from a newer binsync; upgrade"):
        record.decode(json.dumps({"format": FORMAT + 1}))
    for text in b"\xff", "[]", "{}", '{"format": "1"}', '{"format": 1}':
        with pytest.raises(BinsyncError, match="damaged"):
            record.decode(text)


def test_a_newer_checkpoint_is_left_as_it_is(db, agent, redis_server):
    fill(db)
    state = {b"checkpoint": json.dumps({"format": FORMAT + 1}).encode(), b"revision": b"1"}
    redis_server.client.hset("binsync:shop:cache:state", mapping=state)
    assert "newer binsync" in agent.configure({"t": rule(STRING)}).call("run", status=1).stderr
    assert redis_server.client.hgetall("binsync:shop:cache:state") == state and redis_server.client.dbsize() == 1
