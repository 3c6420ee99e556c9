"""From the bytes of a replica connection to whole, verified events. No I/O. Compiled."""

from zlib_ng.zlib_ng import crc32  # A third of the time that zlib takes.

from binsync.errors import CorruptLog
from binsync.source.binlog.events import FORMAT, FULL_PACKET, HEADER, HEARTBEATS, PADDING, PAYLOAD, ROTATE
from binsync.source.binlog.rows import slices

PACKET_HEAD = 5  # Its size, its number, and a status that is 0 for an event.
LONGEST_ERROR = 1024  # A packet; its message has at most 512 bytes.
CRC_RESIDUE = 0x2144DF1C  # The CRC-32 of any bytes followed by their own CRC-32.
# These take a CRC-32 from that residue back to 0, where it starts. Like a packet's head, they end with a zero.
CRC_RESET = b"\x2f\xd9\xc0\x2a\0"
RESET_HEAD = CRC_RESET[:4]
MOST_OVERSIZED = 4  # A buffer that a large event has grown is given up.
FORMAT_BYTE = bytes([FORMAT])
IN_USE_FLAG_AT, HEADER_SIZE_AT = 17, 75  # Within a file's description.


class DumpEnded(Exception):
    """The server sent an error, or the end of the stream."""

    def __init__(self, code: int, text: str) -> None:
        self.code, self.text = code, text


class Framer:
    """The socket's bytes are put into its `room`, and stay there while it cuts and checks them."""

    def __init__(self) -> None:
        self.buffer = bytearray()
        self.view = memoryview(self.buffer)
        self.filled = 0  # The buffer starts with a packet.
        self.lacking = 0  # Bytes that the unfinished packet still needs.
        self.continued: list[bytes] = []
        self.checksums: bool | None = None  # Each binlog file says whether it has them.
        self.ended: DumpEnded | None = None

    def room(self, size: int) -> memoryview:
        """For the next bytes. Tell `take` how many have come."""
        wanted = self.filled + self.lacking + 2 * size
        if not self.filled + size <= len(self.buffer) <= MOST_OVERSIZED * wanted:
            held, self.buffer = self.view[: self.filled], bytearray(wanted)
            self.view = memoryview(self.buffer)
            self.view[: self.filled] = held
        return self.view[self.filled : self.filled + size]

    def take(self, count: int) -> list[bytes]:
        """The events that these bytes complete."""
        self.filled += count
        if count < self.lacking:
            self.lacking -= count
            return []
        events: list[bytes] = []
        at = self._usual_packets(0, events)
        chained: memoryview | None = self.view[PACKET_HEAD:at]
        self.lacking = 0
        while (following := self._unusual_packet(at, events)) > at:
            at, chained = self._usual_packets(following, events), None
        events = self.verify(events, chained)
        if 0 < at < self.filled:
            self.view[: self.filled - at] = self.view[at : self.filled]
        self.filled -= at
        return events

    def feed(self, data: bytes) -> list[bytes]:
        self.room(len(data))[:] = data
        return self.take(len(data))

    def verify(self, events: list[bytes], chained: memoryview | None = None) -> list[bytes]:
        """`chained` has the same events, with CRC_RESET between them.

        One call checks them all, since most are too short to be worth one each. A damaged one upsets all that follows.
        """
        # A file without checksums has one all the same on its description.
        is_usual = events and self.checksums and events[-1][4:5] != FORMAT_BYTE
        if is_usual and is_intact(chained or CRC_RESET.join(events)):
            return events
        return [self._verified(event) for event in events]

    def _usual_packets(self, at: int, events: list[bytes]) -> int:
        """Takes each that holds a whole event, and puts CRC_RESET in the place of its head. Returns where they end."""
        buffer = self.buffer
        while at + PACKET_HEAD <= self.filled and len(self.continued) == 0:
            following = self._end_of(at)
            if following > self.filled or not 0 < following - at - 4 < FULL_PACKET or buffer[at + 4] != 0:
                break
            events.append(slices.copied(buffer, at + PACKET_HEAD, following))
            for index in range(4):
                buffer[at + index] = RESET_HEAD[index]
            at = following
        return at

    def _end_of(self, at: int) -> int:
        return at + 4 + (self.buffer[at] | self.buffer[at + 1] << 8 | self.buffer[at + 2] << 16)

    def _unusual_packet(self, at: int, events: list[bytes]) -> int:
        """Takes an error, or a part of a large event. Returns where that ends, or `at` if it has yet to come whole."""
        if at + 4 > self.filled:
            return at
        buffer, start, end = self.buffer, at + 4, self._end_of(at)
        if end > self.filled:
            self.lacking = self._lacking(at, end)
            return at
        if not self.continued and start == end:
            raise CorruptLog("a packet is empty")
        if not self.continued and buffer[start]:
            code = int.from_bytes(buffer[start + 1 : min(start + 3, end)], "little") if buffer[start] == 0xFF else 0
            text = buffer[start + 9 : end].decode(errors="replace") if code else "the server ended the stream"
            self.ended = DumpEnded(code, text)
            return self.filled  # What follows a damaged status byte would lack this event.
        self.continued.append(slices.copied(buffer, start + (not self.continued), end))
        if end - start < FULL_PACKET:
            events.append(b"".join(self.continued))
            self.continued.clear()
        elif len(self.continued) * FULL_PACKET - 1 > HEADER.unpack_from(self.continued[0])[3]:
            raise CorruptLog("an event's packets go on past the size that it states")
        return end

    def _lacking(self, start: int, end: int) -> int:
        """No checksum covers a packet's size, and a wrong one could have us wait for megabytes that never come."""
        if self.filled < start + PACKET_HEAD + HEADER.size:
            return 0
        if not self.continued and (not self.buffer[start + 4] or end - start > LONGEST_ERROR):
            stated = HEADER.unpack_from(self.buffer, start + PACKET_HEAD)[3]
            if min(stated + 1, FULL_PACKET) != end - start - 4:
                raise CorruptLog("an event doesn't have the size of its packet")
        return end - self.filled

    def _verified(self, event: bytes) -> bytes:
        if len(event) < HEADER.size or HEADER.unpack_from(event)[3] != len(event):
            raise CorruptLog("an event doesn't have the size that it states")
        if event[4] == FORMAT:
            if event[HEADER_SIZE_AT : HEADER_SIZE_AT + 1] != bytes([HEADER.size]):
                raise CorruptLog("a binlog file's description is damaged")
            self.checksums = event[-5] != 0 or is_intact(event[:-5] + b"\1" + event[-4:])  # That byte may be damaged.
            if self.checksums and not is_intact(event):
                # The checksum was taken with the flag that marks an open file cleared.
                closed = bytes([event[IN_USE_FLAG_AT] & 0xFE])
                return self._intact(event[:IN_USE_FLAG_AT] + closed + event[IN_USE_FLAG_AT + 1 :])
            return event
        if event[4] == ROTATE and not any(event[:4]):
            # The server makes this one up between two files, and may follow the setting of either.
            return event if is_intact(event) else event + PADDING
        if self.checksums is None and event[4] not in HEARTBEATS:
            raise CorruptLog("an event came before its file's description")
        return self._intact(event) if self.checksums else event + PADDING

    @staticmethod
    def _intact(event: bytes) -> bytes:
        if not is_intact(event):
            raise CorruptLog(f"the checksum of the event that ends at offset {HEADER.unpack_from(event)[4]} is wrong")
        return event


def is_intact(event: bytes | memoryview) -> bool:
    return crc32(event) == CRC_RESIDUE


def are_plain(events: list[bytes]) -> bool:
    """Whether none is compressed, or belongs to a change of files."""
    for event in events:
        kind = event[4]
        if kind in (PAYLOAD, ROTATE, FORMAT):
            return False
    return True
