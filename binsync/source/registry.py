"""From a shard's config to its Source."""

from binsync.config.model import Config
from binsync.source.binlog.source import BinlogSource
from binsync.source.protocol import Source


def open_source(config: Config, shard: str) -> Source:
    return BinlogSource(config.source.history(shard))
