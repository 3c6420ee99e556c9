"""Events and packets made by hand, for logs that a server writes only by chance."""

import struct
import uuid
import zlib

import zstandard

from binsync.source.binlog import events as ev
from binsync.source.binlog.events import FULL_PACKET

SERVER = "3e11fa47-71ca-11e1-9e33-c80aa9429562"
WRITE_ROWS = 30


def event(kind, body=b"", checksum=True, flags=0):
    data = ev.HEADER.pack(1_700_000_000, kind, 1, ev.HEADER.size + len(body) + 4 * checksum, 0, flags) + body
    return sealed(data) if checksum else data


def sealed(data):
    return data + struct.pack("<I", zlib.crc32(data))


def description(checksums=True):
    return event(ev.FORMAT, struct.pack("<H50sIB", 4, b"8.4.0", 0, ev.HEADER.size) + bytes(41) + bytes([checksums]))


def gtid(number):
    return event(ev.GTID, struct.pack("<B16sq", 0, uuid.UUID(SERVER).bytes, number))


def query(text):
    return event(ev.QUERY, struct.pack("<IIBHH", 1, 0, 4, 0, 0) + b"shop\0" + text.encode())


def table_map(name="t"):
    return event(ev.TABLE_MAP, bytes(8) + b"\4shop\0" + bytes([len(name)]) + name.encode() + b"\0")


def rows(label, size=0):
    return event(WRITE_ROWS, bytes(8) + str(label).encode().ljust(size))


def commit():
    return event(ev.XID, bytes(8))


def payload(events, lacking=0):
    plain = b"".join(events)
    packed = zstandard.compress(plain[: len(plain) - lacking])
    return event(ev.PAYLOAD, b"\2\1\0\3\3\xfc" + len(plain).to_bytes(2, "little") + b"\0" + packed)


def xa(verb, name):
    return query(f"XA {verb} X'{name.encode().hex()}',X'',1")


def xa_prepare(name, one_phase=False):
    return event(ev.XA_PREPARE, struct.pack("<?iii", one_phase, 1, len(name), 0) + name.encode())


def packets(events):
    parts = []
    for payload in (b"\0" + each for each in events):
        for start in range(0, len(payload) + 1, FULL_PACKET):
            part = payload[start : start + FULL_PACKET]
            parts += [len(part).to_bytes(3, "little"), bytes([len(parts) // 3 % 256]), part]
    return b"".join(parts)


def cut(items, chance, most):
    at = 0
    while at < len(items):
        yield items[at : (at := at + chance.randint(1, most))]
