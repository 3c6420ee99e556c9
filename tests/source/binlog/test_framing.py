import io
import random

import pytest

from binsync.errors import CorruptLog
from binsync.model.checkpoint import Position
from binsync.source.binlog import events as ev
from binsync.source.binlog.events import FULL_PACKET
from binsync.source.binlog.framing import CRC_RESET, Framer, is_intact
from binsync.source.binlog.payloads import opened
from binsync.source.binlog.transactions import Transactions
from tests.source import made_events as made
from tests.source.logged import events_of
from tests.source.made_events import payload

HEARTBEAT = made.event(27, b"binlog.000001")
LOG = [made.description(), made.gtid(1), made.table_map(), made.rows(1, 300), made.rows(2, 70_000), made.commit()]


def framed(pieces):
    framer = Framer()
    return [event for piece in pieces for event in framer.feed(piece)]


def test_events_are_the_same_however_the_bytes_are_cut():
    chance, stream = random.Random(1), made.packets(LOG)
    assert framed([stream]) == LOG
    for most in 1, 7, 500, 70_000:
        assert framed(made.cut(stream, chance, most)) == LOG


@pytest.mark.parametrize("payload", [FULL_PACKET - 1, FULL_PACKET, FULL_PACKET + 1, 2 * FULL_PACKET])
def test_an_event_of_several_packets_comes_whole_without_waiting_for_another(payload):
    log = [made.description(), made.event(made.WRITE_ROWS, b"\xff" * (payload - 24))]
    stream = made.packets(log)
    assert framed([stream[:-6], *(bytes([byte]) for byte in stream[-6:])]) == log
    assert framed(made.cut(made.packets([*log, HEARTBEAT]), random.Random(1), 1 << 20)) == [*log, HEARTBEAT]


def test_the_room_that_a_large_event_took_is_given_up():
    log = [made.description(), made.event(made.WRITE_ROWS, bytes(3 << 20)), *LOG[1:]]
    framer, stream, events, sizes = Framer(), io.BytesIO(made.packets(log)), [], []
    while count := stream.readinto(room := framer.room(50_000)):
        events += framer.take(count)
        sizes.append(len(room.obj))
    assert events == log
    assert len(set(sizes)) <= 4 and max(sizes) < 4 << 20 and sizes[-1] < 300_000


def test_an_empty_packet_is_refused():
    with pytest.raises(CorruptLog, match="empty"):
        framed([made.packets(LOG[:1]), b"\0\0\0\1", made.packets(LOG[1:])])


def test_checksums_may_end_and_begin_with_any_file():
    bare = made.event(ev.XID, bytes(8), checksum=False)
    log = [made.description(), made.commit(), made.description(False), bare, made.description(), made.commit()]
    stream = made.packets(log)
    for at in range(len(stream)):
        assert framed([stream[:at], stream[at:]]) == [each + ev.PADDING if each is bare else each for each in log]


def test_an_error_packet_ends_the_stream_after_the_events_before_it():
    framer, error = Framer(), b"\xff\xd4\x04#HY000it is gone"
    assert framer.feed(made.packets(LOG[:2]) + bytes([len(error), 0, 0, 3]) + error) == LOG[:2]
    assert (framer.ended.code, framer.ended.text) == (1236, "it is gone")


def test_a_compressed_transaction_opens_in_blocks_and_must_be_whole():
    inner = [made.event(made.WRITE_ROWS, bytes([n]) * 81, checksum=False) for n in range(10)]
    blocks = list(opened([payload(inner)], 300))
    assert max(map(len, blocks)) == 3
    assert [event for block in blocks for event in block] == [event + ev.PADDING for event in inner]
    for lacking in 1, 100:
        for block_size in 300, 3000:
            with pytest.raises(CorruptLog):
                list(opened([payload(inner, lacking)], block_size))


def test_a_compressed_transaction_is_the_same_in_blocks_of_any_size():
    chance = random.Random(1)
    inner = [made.event(made.WRITE_ROWS, chance.randbytes(chance.choice([0, 5, 90, 700])), False) for _ in range(30)]
    wanted = [HEARTBEAT, *(event + ev.PADDING for event in inner)] * 2
    for block_size in 19, 20, 100, 333, 5000, 1 << 20:
        assert [event for block in opened([HEARTBEAT, payload(inner)] * 2, block_size) for event in block] == wanted


def test_a_damaged_event_is_noticed_anywhere_in_a_block():
    for at in range(1, len(LOG)):
        framer, log = Framer(), [*LOG[1:at], LOG[at][:-6] + b"!" + LOG[at][-5:], *LOG[at + 1 :]]
        framer.feed(made.packets(LOG[:1]))
        with pytest.raises(CorruptLog, match="checksum"):
            framer.feed(made.packets(log))
    assert is_intact(CRC_RESET.join(LOG))  # Or each block would be checked twice.


def test_packets_that_go_on_past_their_event_are_refused():
    endless = b"\xff\xff\xff\0" + (b"\0" + made.commit()).ljust(FULL_PACKET)
    with pytest.raises(CorruptLog, match="go on past"):
        framed([made.packets(LOG[:1]), endless])


def entries_of(pieces):
    """What is handed on, and whether the damage was noticed."""
    framer, transactions, entries = Framer(), Transactions(Position()), []
    try:
        for piece in pieces:
            for event in framer.feed(piece):
                for block in opened([event], 200):
                    transactions.feed(block)
                    entries += transactions.take()
            if framer.ended:
                return entries, True
    except (CorruptLog, *ev.DECODING_ERRORS):
        return entries, True
    return entries, False


def damaged(data, chance):
    at = chance.randrange(len(data))
    flipped = bytes([data[at] ^ 1 << chance.randrange(8)])
    return data[:at] + chance.choice([flipped, flipped, b"", b"\0", b"\xff", chance.randbytes(3)]) + data[at + 1 :]


@pytest.fixture
def real_log(db):
    compress = "GLOBAL log_bin_compress" if db.server.mariadb else "binlog_transaction_compression"
    tag = "" if db.server.version in ("8.0", "mariadb") else "SET gtid_next = 'AUTOMATIC:fuzz';"
    script = f"""
        CREATE TABLE t (id INT PRIMARY KEY, body TEXT); INSERT INTO t VALUES (1, 'a'), (2, 'b');
        XA START 'f'; UPDATE t SET body = 'c'; XA END 'f'; XA PREPARE 'f'; XA COMMIT 'f';
        SET {compress} = ON; BEGIN; INSERT INTO t VALUES (3, REPEAT('z', 400)); SAVEPOINT p; DELETE FROM t; COMMIT;
        SET {compress} = OFF; {tag} INSERT INTO t VALUES (4, 'd')"""
    return [made.description(), *events_of(db, script)]


def test_a_damaged_or_cut_stream_gives_no_wrong_entry_and_no_endless_wait(real_log):
    chance, stream = random.Random(1), made.packets(real_log)
    whole, noticed = entries_of([stream])
    assert len(whole) == 6 and not noticed
    for _ in range(3000):
        pieces = [*made.cut(damaged(stream, chance), chance, 900), made.packets([HEARTBEAT] * 30)]
        entries, noticed = entries_of(pieces)
        assert entries == (whole[: len(entries)] if noticed else whole)
    for at in range(0, len(stream), 7):
        entries, noticed = entries_of([stream[:at]])
        assert entries == whole[: len(entries)] and not noticed


def test_damage_under_a_right_checksum_raises_nothing_but_a_decoding_error(real_log):
    chance, outcomes = random.Random(2), set()
    for _ in range(3000):
        log, at = list(real_log), chance.randrange(1, len(real_log))
        data = damaged(log[at][:-4], chance)[: chance.choice([None, None, chance.randint(19, 60)])]
        log[at] = made.sealed(data[:9] + (len(data) + 4).to_bytes(4, "little") + data[13:])
        outcomes.add(entries_of([made.packets(log)])[1])
    assert outcomes == {False, True}
