"""A rule's digest is stored, so a later release must compute the same."""

import json
import shutil
from pathlib import Path

from pydantic import create_model

from binsync.config.loading import load
from binsync.engine.plan.fingerprints import definitions, stated
from binsync.model.lane_id import LaneId
from binsync.sinks.redis.config import StringOutput

STORED = Path(__file__).parent / "format1"


def test_rules_with_every_key_have_the_digests_of_format_1(tmp_path):
    (tmp_path / "every_key.py").write_text("def shape(document):\n    return document\n")
    config = load(Path(shutil.copy(STORED / "every_key.yaml", tmp_path)))
    found = {lane: definitions(config, LaneId(lane)) for lane in config.sinks}
    assert found == json.loads((STORED / "every_key.json").read_text())


def test_a_digest_does_not_depend_on_the_order_or_the_number_of_a_models_fields():
    later = create_model("Later", zebra=(int, 0), ttl=(int, None), added=(list, []), string=(str, ...), sink=(str, ...))
    given = {"sink": "cache", "string": "t:{id}", "ttl": 60}
    assert ascii(stated(later(**given))) == ascii(stated(StringOutput(**given)))
    assert list(stated(later(**given, zebra=1, added=[1]))) == ["sink", "string", "ttl", "added", "zebra"]
