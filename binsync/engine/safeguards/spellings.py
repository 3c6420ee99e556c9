"""Finding a value that rows spell in two ways, where a key holds it (see mapping/spellings.py).

Only the user knows under which of the two the application looks, so the rule stops until it says.
"""

from collections import defaultdict

from binsync.engine.plan.holds import Held, Hold
from binsync.engine.plan.plan import Plan
from binsync.engine.readback.members import MemberResolver
from binsync.errors import Problem
from binsync.mapping.binding import Binding, BoundTemplate
from binsync.mapping.inversion import Opaque
from binsync.mapping.spellings import doubtful_columns, folded, spellers
from binsync.model.batch import KEYSPACE, Batch
from binsync.model.forms import member_at
from binsync.sinks.capabilities import CachesKeys

KEYS_REMEMBERED = 50_000
ROWS_READ = 2000


class SpellingWatch:
    """The sink remembers how each set's key was spelled. MySQL is asked only when that changes."""

    def __init__(self, members: MemberResolver, store: CachesKeys) -> None:
        self.members, self.store = members, store
        self.sources = [source for source in members.sources if doubtful_columns(source.output.address)]
        self.noted: dict[str, str] = {}

    def vet(self, batch: Batch) -> None:
        """Raises Held at the first set that is split."""
        written = (member_at(address) for address, body in batch.writes[KEYSPACE].items() if body)
        keys = {member.key for member in written if member}
        for source in self.sources:
            rule, news, doubtful = source.binding.name, dict[str, str](), set()
            for key in filter(source.fits_key, keys):
                if self.noted.get(form := folded(key)) != key and (form in self.noted or form in news):
                    doubtful.add(key)
                if self.noted.get(form) != key:
                    news[form] = key
            for key in doubtful.union(self.store.respelled(rule, news) if news else ()):
                if is_split(self.members, key):
                    plan = self.members.reader.plan
                    problem = two_spellings(plan, self.store, source.binding, source.output.address)
                    raise Held(rule, Hold(problem, key=key))
            if len(self.noted) > KEYS_REMEMBERED:
                self.noted.clear()
            self.noted |= news


def is_split(members: MemberResolver, key: str) -> bool:
    """Whether the rows whose values equal this key's, as MySQL compares them, give more than one key."""
    found = set()
    for source in (source for source in members.sources if source.fits_key(key)):
        places = {value.bare: at for at, value in enumerate(source.output.address.values) if value.bare}
        try:
            cuts = [tuple(cut[at] for at in places.values()) for cut in source.inverses[0].cuts(key)]
        except Opaque:
            continue
        for address in members.addresses(source, (list(places), cuts)) if places else ():
            if (member := member_at(address)) and folded(member.key) == folded(key):
                found.add(member.key)
            if len(found) > 1:
                return True
    return False


def unknown_spellings(plan: Plan, store: CachesKeys, rule: str) -> Problem | None:
    """Whether the table's first rows spell a value in a way that a change of another such row wouldn't invalidate."""
    binding = plan.bindings[rule][0]
    for key in (key for output in binding.invalidations for key in output.keys):
        if len(spell := spellers(key, binding.table)) < 2:
            continue
        for name in doubtful_columns(key):
            seen = defaultdict(set)
            for (value,) in plan.source.tables.first_rows(binding.table, [name], ROWS_READ):
                seen[(value or "").lower()].add(value or "")
            if any(len(each) > 1 and each - {way(value) for way in spell} for value, each in seen.items()):
                return two_spellings(plan, store, binding, key)
    return None


def two_spellings(plan: Plan, store: CachesKeys, binding: Binding, template: BoundTemplate) -> Problem:
    name = doubtful_columns(template)[0]
    return Problem(
        plan.config.where("rules", binding.name),
        f"rows of {binding.table.name} spell one value of `{name}` in several ways, which MySQL calls equal and "
        f"{store.product} doesn't",
        f"say how your application spells the key: add to `fields` `LOWER({name}) AS {name}`, which keeps accents, or "
        f"`CONCAT({name}) AS {name}` for a key for each spelling",
    )
