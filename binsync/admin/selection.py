"""The lanes that a command's arguments name."""

from binsync.config.lanes import all_lanes, named, serves
from binsync.config.model import Config
from binsync.errors import ConfigError, Problem
from binsync.model.lane_id import LaneId
from binsync.model.schema import suggestion

LISTED = 12


def chosen_lanes(config: Config, asked: list[str] | None) -> list[LaneId]:
    lanes = all_lanes(config)
    for name in asked or ():
        if not named(lanes, [name]):
            what = "a shard or sink" if config.source.shards else "a sink"
            cause = f"no rule writes to {what} called `{name}`{suggestion(name, map(str, lanes))}"
            raise ConfigError([Problem("--lane", cause, use_one_of(lanes))])
    return named(lanes, asked) if asked else lanes


def lanes_of_rule(
    config: Config, rule: str | None, asked: list[str] | None = None, replicas: bool = False
) -> list[LaneId]:
    if rule is not None and rule not in config.rules:
        cause = f"there is no rule `{rule}`{suggestion(rule, config.rules)}"
        raise ConfigError([Problem(config.where("rules"), cause, f"use one of: {', '.join(config.rules)}")])
    possible = [lane for lane in all_lanes(config) if replicas or lane == lane.main]
    possible = [lane for lane in possible if rule is None or any(serves(lane, each) for each in config.rules[rule].to)]
    if not (lanes := [lane for lane in chosen_lanes(config, asked) if lane in possible]):
        cause = f"rule `{rule}` writes nothing there" if rule else "a replica's lane holds no data"
        raise ConfigError([Problem("--lane", cause, use_one_of(possible))])
    return lanes


def use_one_of(lanes: list[LaneId]) -> str:
    return f"use one of: {', '.join(map(str, lanes[:LISTED]))}{', ...' * (len(lanes) > LISTED)}"
