"""Lanes and their names: [SHARD/]SINK, and for a sink that invalidates one more for each replica, with @HOST:PORT."""

from collections.abc import Collection, Iterable

from binsync.config.faults import Location
from binsync.config.model import Config, History, Invalidating, Output, Rule
from binsync.net.addresses import MysqlAddress


def main_lane(lane: str) -> str:
    return lane.partition("@")[0]


def sink_of(lane: str) -> str:
    return main_lane(lane).rpartition("/")[2]


def shard_of(lane: str) -> str:
    return main_lane(lane).rpartition("/")[0]


def source_of(config: Config, lane: str) -> History:
    return config.source.history(shard_of(lane))


def source_path(shard: str) -> Location:
    return ("source", "shards", shard) if shard else ("source",)


def replica_lanes(config: Config, lane: str) -> dict[str, MysqlAddress]:
    return {f"{lane}@{each.host}:{each.port}": each for each in source_of(config, lane).replica_addresses}


def replica_of(config: Config, lane: str) -> MysqlAddress | None:
    return replica_lanes(config, main_lane(lane)).get(lane) if "@" in lane else None


def serves(lane: str, output: Output) -> bool:
    return output.sink == sink_of(lane) and ("@" not in lane or isinstance(output, Invalidating))


def lane_rules(config: Config, lane: str) -> dict[str, Rule]:
    """With only the outputs that the lane serves, readdressed to it."""
    found = {}
    for name, rule in config.rules.items():
        if any(serves(lane, each) for each in rule.to):
            # The others stay, unaddressed, since a fault is located by its output's number.
            outputs = [each.model_copy(update={"sink": lane if serves(lane, each) else ""}) for each in rule.to]
            found[name] = rule.model_copy(update={"to": outputs})
    return found


def lane_names(config: Config) -> list[str]:
    mains = (f"{shard}/{sink}" if shard else sink for shard in config.source.shard_names for sink in config.sinks)
    lanes = (lane for main in mains for lane in (main, *replica_lanes(config, main)))
    return [lane for lane in lanes if any(serves(lane, each) for rule in config.rules.values() for each in rule.to)]


def named(lanes: Iterable[str], names: Collection[str]) -> list[str]:
    """A name stands for a lane with those of its replicas, or for all lanes of a shard or a sink."""
    return [lane for lane in lanes if {lane, main_lane(lane), sink_of(lane), shard_of(lane) or lane} & {*names}]


def by_shard(lanes: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for lane in lanes:
        groups.setdefault(shard_of(lane), []).append(lane)
    return groups
