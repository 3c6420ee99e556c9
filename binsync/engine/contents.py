"""The read side of a lane's sink. Each client library is imported only where it is used."""

from collections.abc import Mapping
from dataclasses import replace

from binsync.checkpoint import RuleState
from binsync.engine.footprints import footprint
from binsync.engine.plan import Plan
from binsync.sinks.contents import Contents
from binsync.sinks.protocol import Sink


def open_contents(sink: Sink, plan: Plan, stored: Mapping[str, RuleState]) -> Contents:
    """A document whose rule is neither in the plan nor `stored` counts as nobody's."""
    footprints = {rule: footprint(plan, rule) for rule in plan.bindings.keys() - plan.paused.keys()}
    if plan.searches:
        from binsync.sinks.opensearch.contents import SearchContents
        from binsync.sinks.opensearch.sink import OpenSearch

        assert isinstance(sink, OpenSearch)
        return SearchContents(sink.indices, plan.config.name, footprints, stored)
    from binsync.sinks.redis.contents import RedisContents
    from binsync.sinks.redis.sink import Redis

    assert isinstance(sink, Redis)
    for rule in footprints.keys() & stored.keys():  # Keys of an earlier template or table are still the rule's.
        footprints[rule] = replace(footprints[rule], mirrored=[*footprints[rule].mirrored, *stored[rule].mirrored])
    spared = [pattern for rule in plan.paused.keys() & stored.keys() for pattern in stored[rule].mirrored]
    return RedisContents(sink.client, [primary.client for primary in sink.primaries], footprints, spared)
