"""Random writes and faults, between any two steps of a lane. BINSYNC_TEST_SEEDS=2000 tries more of them."""

import contextlib
import os

import pytest

from binsync.errors import Refused
from tests.engine.simulated.world import World
from tests.memory.script import Crash, outage
from tests.memory.state import StoredState

SEEDS = int(os.environ.get("BINSYNC_TEST_SEEDS", "20"))
ROUNDS, EVENTS = 3, 25  # The sink is compared after each round, since a later repair would hide a lost row.
DEAR = 80
NEEDING_REPAIRS = ("skip_the_log", "cascade", "truncate", "purge", "fail_over", "lose_state")
TROUBLES = [(), *((name,) for name in NEEDING_REPAIRS), (), (), NEEDING_REPAIRS]


class Mischief:
    """With few kinds of trouble in each run, since the repair of one would hide a fault in that of another."""

    def __init__(self, world, troubles):
        self.world, self.db, self.random = world, world.db, world.random
        self.events_left = 0
        self.weights = {self.transact: 30, outage: 4, world.sink.crash: 2} | {
            getattr(self, name): 2 for name in troubles
        }

    def strike(self, point):
        self.world.browse()
        if self.events_left and self.random.random() < 0.5:
            self.events_left -= 1
            self.random.choices(list(self.weights), list(self.weights.values()))[0]()

    def transact(self):
        with self.db.transaction(is_visible=self.random.random() < 0.7):
            for _ in range(self.random.choice([1, 1, 2, 6])):
                self.change_a_row()

    def change_a_row(self):
        random, brands = self.random, list(self.db.rows("brand"))
        key, price, roll = random.randint(1, 12), random.randrange(100), random.random()
        if roll < 0.15 or not brands:
            self.db.put(random.choice(["brand", "audit"]), random.randint(1, 3), name=f"name {price}")
        elif roll < 0.35:
            self.db.delete("item", key)
        elif roll < 0.45 and key in self.db.rows("item"):
            self.db.put("item", key, is_partial=random.random() < 0.5, note=f"note {price}")
        else:
            self.db.put("item", key, is_partial=roll < 0.55, brand_id=random.choice(brands), price=price)

    def skip_the_log(self):
        with self.db.gap(*self.random.choice([(), ("brand", "item", "audit")])):
            for _ in range(4):
                self.change_a_row()

    def cascade(self):
        self.db.delete("brand", self.random.randint(1, 3))

    def truncate(self):
        self.db.truncate("item")

    def purge(self):
        self.db.purge()

    def fail_over(self):
        """The application's own reads of transactions that binsync never saw are beyond its reach."""
        kept = max(len(self.db.log) - self.random.randrange(4), 2)
        if kept < len(self.db.log):
            self.world.sink.cache.clear()
        self.db.fail_over(losing=len(self.db.log) - kept)

    def lose_state(self):
        self.world.sink.state = StoredState()


def run_or_adopt(world):
    world.end_lease()
    try:
        return world.run()
    except Refused as refused:  # The state went while no process remembered it.
        assert "no record of making" in str(refused)
        return world.run("resync", adopt=True)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_sink_ends_equal_to_the_tables_and_no_stale_page_survives(monkeypatch, seed):
    world, troubles = World(monkeypatch, seed, items=10), TROUBLES[seed % len(TROUBLES)]
    world.rules["item"]["where"] = f"price < {DEAR}"
    world.rules["item"]["to"].pop()  # Pages are cached for the rows outside `where` too, so another rule has them.
    world.sink.in_flight, world.sink.batch_entries = world.random.choice([1, 3]), world.random.choice([1, 4, 100])
    world.rules["pages"] = {"table": "item", "to": [{"sink": "cache", "invalidate": "page:item:{id}"}]}
    mischief = Mischief(world, troubles)
    world.script.always = mischief.strike
    for number in range(ROUNDS):
        mischief.events_left, repairs = EVENTS, {}
        while mischief.events_left:
            for _ in range(world.random.randint(1, 8)):
                mischief.transact()
            with contextlib.suppress(Crash, Refused):
                run_or_adopt(world)
            repairs |= world.cost().repairs
        world.db.visible = world.db.log[-1]
        repairs |= run_or_adopt(world).repairs
        world.assert_right(keeps=lambda name, row: name == "brand" or row["price"] < DEAR)
        assert troubles or number == 0 or not repairs, "an outage or a crash has cost a copy"
