"""An adopted index can't be given the normalizer of long numbers, since an open index takes no new analysis.

That is no reason to replace it, which would delete it. It maps them as doubles until its first reindex.
"""

from binsync.sinks.opensearch.client import Json
from binsync.sinks.opensearch.exact_numbers import EXACT


def with_plain_numbers(definition: Json) -> Json:
    settings = {key: value for key, value in definition["settings"].items() if f".{EXACT}" not in key}
    return {**definition, "settings": settings, "mappings": plain(definition["mappings"])}


def plain(mapping: Json) -> Json:
    if "properties" in mapping:
        return {**mapping, "properties": {name: plain(each) for name, each in mapping["properties"].items()}}
    if EXACT not in mapping.get("meta", {}):
        return mapping
    own = {key: value for key, value in mapping.items() if key not in ("meta", "fields", "normalizer")}
    fields = {name: each for name, each in mapping.get("fields", {}).items() if name not in ("exact", "number")}
    return own | {"type": "double"} | ({"fields": fields} if fields else {})
