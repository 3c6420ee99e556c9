"""Redis, as its entry point gives it."""

from collections.abc import Mapping

from binsync.config.model import Config
from binsync.config.sections import Output
from binsync.model.lane_id import LaneId
from binsync.sinks.kind import SinkKind
from binsync.sinks.protocol import Sink
from binsync.sinks.redis.binding import RedisBinder
from binsync.sinks.redis.config import (
    BumpOutput,
    HashOutput,
    InvalidateOutput,
    RedisSink,
    SetOutput,
    StreamOutput,
    StringOutput,
    ZsetOutput,
)


class RedisKind(SinkKind):
    section = RedisSink
    outputs: Mapping[str, type[Output]] = {
        "invalidate": InvalidateOutput,
        "bump": BumpOutput,
        "string": StringOutput,
        "hash": HashOutput,
        "set": SetOutput,
        "zset": ZsetOutput,
        "stream": StreamOutput,
    }
    binder = RedisBinder
    keeps_state = True

    def open(self, config: Config, lane: LaneId) -> Sink:
        from binsync.sinks.redis.detection import open_redis

        section = config.sinks[lane.sink]
        assert isinstance(section, RedisSink)
        return open_redis(section.login_url(), config.name, lane.name)

    def shown(self, address: str, body: bytes) -> bytes:
        from binsync.sinks.redis.structures import shown_body

        return shown_body(address, body)
