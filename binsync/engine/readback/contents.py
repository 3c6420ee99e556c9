"""The read side of a lane's sink. Each client library is imported only where it is used."""

from collections.abc import Mapping
from dataclasses import replace

from binsync.engine.plan.ownership import footprint
from binsync.engine.plan.plan import Plan
from binsync.model.checkpoint import RuleState
from binsync.sinks.contents import Contents
from binsync.sinks.protocol import OwnedByRule, Sink


def open_contents(sink: Sink, plan: Plan, stored: Mapping[str, RuleState], only: OwnedByRule | None = None) -> Contents:
    """Of all that the plan's rules own, or `only` of a part. A document of any other rule than these is nobody's."""
    rules = plan.bindings.keys() - plan.paused.keys()
    footprints = dict(only) if only else {rule: footprint(plan, rule) for rule in rules}
    if plan.links_output:
        from binsync.sinks.opensearch.contents import SearchContents
        from binsync.sinks.opensearch.sink import OpenSearch

        assert isinstance(sink, OpenSearch)
        return SearchContents(sink.indices, plan.config.name, footprints, [*rules, *stored])
    from binsync.sinks.redis.contents import RedisContents
    from binsync.sinks.redis.sink import Redis

    assert isinstance(sink, Redis)
    for rule in () if only else rules & stored.keys():  # Keys of an earlier template or table are still the rule's.
        footprints[rule] = replace(footprints[rule], mirrored=[*footprints[rule].mirrored, *stored[rule].mirrored])
    spared = [pattern for rule in plan.paused.keys() & stored.keys() for pattern in stored[rule].mirrored]
    return RedisContents(sink.client, [primary.client for primary in sink.primaries], footprints, spared)
