"""The lanes that a command's arguments name."""

import pytest

from binsync.admin.selection import lanes_of_rule
from binsync.config.loading import load
from binsync.errors import ConfigError

CONFIG = """
source: {url: "mysql://binsync@db/shop"}
sinks: {cache: {redis: "redis://cache"}, search: {opensearch: "http://search:9200"}}
rules:
  keys: {table: t, to: [{sink: cache, invalidate: "t:{id}"}]}
  documents: {table: t, fields: [id], to: [{sink: search, index: t}]}
"""


def test_a_lane_that_the_rule_does_not_write_to_is_refused_with_those_that_it_does(tmp_path):
    (file := tmp_path / "binsync.yaml").write_text(CONFIG)
    with pytest.raises(ConfigError, match=r"writes nothing there\s+fix: use one of: cache$"):
        lanes_of_rule(load(file), "keys", ["search"])
