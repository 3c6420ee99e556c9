"""Read your writes: an application waits until what it has committed has reached a sink."""

import os
from pathlib import Path

from binsync.admin import waiting
from binsync.config.lanes import all_lanes, by_shard, named
from binsync.config.loading import load
from binsync.errors import BinsyncError
from binsync.model.schema import suggestion
from binsync.source.protocol import Offset, Source
from binsync.source.registry import open_source


class NotReached(BinsyncError):
    """The sink may lack the writes: time ran out, or a rule is paused. The message says which, and why."""


class Freshness:
    """Reads the agent's config file once. It holds no connection, so threads and forked processes may share it."""

    def __init__(self, config_file: str | os.PathLike[str]) -> None:
        self._config = load(Path(config_file))
        self._lanes = all_lanes(self._config)

    def wait(self, sink: str, gtids: str | None = None, *, timeout: float = 5) -> None:
        """Return once a running agent has applied the GTID set to the sink; by default, all that is committed now."""
        if not (lanes := named(self._lanes, [sink])):
            known = ", ".join(map(str, self._lanes))
            raise ValueError(
                f"no rule writes to `{sink}` (the sinks are: {known}){suggestion(sink, map(str, self._lanes))}"
            )
        if gtids is not None and len(by_shard(lanes)) > 1:
            raise ValueError(f"a GTID set belongs to one shard: name it, as in {lanes[0].name!r}")
        if not timeout >= 0:
            raise ValueError(f"timeout must be 0 or more seconds, not {timeout!r}")
        wanted = None if gtids is None else transactions(open_source(self._config, lanes[0].shard), gtids)
        try:
            waiting.wait(self._config, lanes, wanted, timeout)
        except BinsyncError as error:
            raise NotReached(str(error)) from None


def transactions(source: Source, gtids: str) -> Offset:
    fix = "give it as the server prints it, or None for all that is committed"
    try:
        wanted = source.parse(gtids)
    except ValueError:
        raise ValueError(f"gtids is not a GTID set: {fix}") from None
    if not wanted.encode():  # A driver that tracks no GTIDs reports "", and every sink has reached that.
        raise ValueError(f"gtids is empty: {fix}")
    return wanted
