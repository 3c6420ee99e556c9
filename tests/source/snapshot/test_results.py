"""A query's rows, however the network cuts them."""

import io
import itertools
import random

import orjson
import pymysql
import pytest

from binsync.model.schema import Column, Kind
from binsync.source.binlog.events import FULL_PACKET
from binsync.source.snapshot.results import blocks_of, row_parser

END = b"\xfe\0\0\2\0"


class Network(io.RawIOBase):
    def __init__(self, data, seed, most):
        self.data, self.chance, self.most = io.BytesIO(data), random.Random(seed), most

    def readable(self):
        return True

    def readinto(self, buffer):
        return self.data.readinto(memoryview(buffer)[: self.chance.randint(1, self.most)])


def sent(rows):
    parts = (row[at : at + FULL_PACKET] for row in rows for at in range(0, len(row) + 1, FULL_PACKET))
    return b"".join(len(part).to_bytes(3, "little") + bytes([n % 256]) + part for n, part in enumerate(parts))


def received(data, seed=0, most=40):
    return [row for block in blocks_of(io.BufferedReader(Network(data, seed, most))) for row in block]


def test_rows_are_whole_wherever_the_bytes_are_cut():
    for seed in range(200):
        chance = random.Random(seed)
        rows = [b"\1" + chance.randbytes(chance.randrange(30)) for _ in range(chance.randrange(12))]
        assert received(sent([*rows, END]), seed) == rows


@pytest.mark.parametrize("size", [FULL_PACKET - 1, FULL_PACKET, FULL_PACKET + 1])
def test_a_huge_row_that_starts_like_the_end_is_a_row(size):
    rows = [b"\0", b"\xfe".ljust(size, b"x"), b"\0"]
    assert received(sent([*rows, END]), most=1 << 20) == rows


def test_rows_that_break_off_are_never_taken_for_all():
    data = sent([b"\1a", b"\2bc", END])
    for size in range(len(data)):
        with pytest.raises(ConnectionError):
            received(data[:size])
    with pytest.raises(pymysql.MySQLError, match="interrupted"):
        received(sent([b"\1a", b"\xff\x25\x05#70100interrupted"]))


def test_a_decimal_is_taken_only_if_json_has_that_number():
    parse = row_parser((Column("c", Kind.DECIMAL),))
    short = (bytes(each) for size in range(6) for each in itertools.product(b"-.07e", repeat=size))
    for text in *short, b"9" * 65, b"-0." + b"0" * 29 + b"1", b"9" * 30 + b"x", b"true", b'"7"':
        try:
            is_number = type(orjson.loads(text)) in (int, float)
        except ValueError:
            is_number = False
        try:
            assert parse(bytes([len(text)]) + text) == (text.decode(),) and is_number
        except ValueError:
            assert not is_number
