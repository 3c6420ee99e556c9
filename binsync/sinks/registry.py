"""From a sink's name in the config to its kind."""

from typing import cast

from binsync.config.kinds import config_of
from binsync.config.model import Config
from binsync.model.lane_id import LaneId
from binsync.sinks.kind import SinkKind
from binsync.sinks.protocol import Sink


def sink_kind(config: Config, name: str) -> SinkKind:
    return cast(SinkKind, config_of(config.sinks[name]))


def open_sink(config: Config, lane: LaneId) -> Sink:
    """May raise Outage."""
    return sink_kind(config, lane.sink).open(config, lane)
