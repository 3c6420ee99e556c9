"""A key that fits both an `invalidate` template and one that holds data belongs to the more specific. No I/O."""

import functools
import re
from collections.abc import Callable

from binsync.model.batch import Batch
from binsync.model.checkpoint import Checkpoint


def spare_data(batch: Batch, checkpoint: Checkpoint) -> None:
    if not (data := checkpoint.data_patterns()):
        return
    cached = (pattern for rule in checkpoint.rules.values() if rule.definition for pattern in rule.cached)
    best_fit = ranking(frozenset(data), frozenset(cached))
    for keys in batch.stale, *(keys for form, keys in batch.signals.items() if form.kind == "again"):
        keys.difference_update([found[0] for found in map(best_fit, keys) if found and found.lastindex])


@functools.lru_cache(maxsize=4)
def ranking(data: frozenset[str], cached: frozenset[str]) -> Callable[[str], re.Match[str] | None]:
    """The first alternative that fits wins, and only those for data have a group. A text value fits anything."""
    ranked = sorted(data | cached, key=lambda each: (-len(each.replace(".*", "")), each not in data))
    return re.compile("|".join(f"({each})" if each in data else f"(?:{each})" for each in ranked), re.S).fullmatch
