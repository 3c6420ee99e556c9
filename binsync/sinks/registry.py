"""From a sink's name in the config to its kind."""

from typing import cast

from binsync.config.kinds import config_of
from binsync.config.model import Config
from binsync.sinks.kind import SinkKind


def sink_kind(config: Config, name: str) -> SinkKind:
    return cast(SinkKind, config_of(config.sinks[name]))
