"""The demo's steps. Each reads the servers, shows what it found, and fails unless that is what it claims."""

import contextlib
import json
import shlex
import signal
import sys
import tempfile
from pathlib import Path

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from binsync.cli.console import require_extra
from binsync.cli.demo import playground, shoppers
from binsync.cli.demo.shelf import Shelf, brands, look
from binsync.cli.demo.stage import Stage
from binsync.errors import ConfigError
from binsync.sandbox.programs import cache_folder
from binsync.sandbox.server import HOST

INTERRUPTED = 130
INDENT = 3
WHILE_DOWN = (
    "UPDATE products SET price = 59.00 WHERE id = 2",
    "DELETE FROM products WHERE id = 3",
    "INSERT INTO products (id, slug, name, price, stock)\n          VALUES (8, 'mug', 'Enamel mug', 9.50, 30)",
)


def run(keep: bool) -> None:
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory(prefix="binsync-demo-") as folder, contextlib.ExitStack() as cleanup:
            tour = Tour(Stage(Path(folder), cleanup))
            tour.start()
            tour.backfill()
            tour.update()
            tour.rename()
            tour.crash()
            if keep:
                tour.stay()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    print("\nThe servers are stopped, and their data is deleted.")
    if not keep:
        print("To play with them, run `binsync demo --keep`, or `make demo ARGS=--keep`.")


class Tour:
    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
        self.names: dict[int, str] = {}

    def start(self) -> None:
        self.heading("1. Start MySQL, Redis and OpenSearch")
        self.say(f"The first run fetches them from conda-forge into {cache_folder()}.")
        with self.console.status("Fetching and starting"):
            for server in self.stage.start_servers():
                self.say(f"{server.name:<15} is up on {HOST}:{server.port}")
        self.stage.load_shop()
        self.say("Loaded config/shop.sql. By config/shop.yaml, each product on sale gets a")
        self.say("document in OpenSearch and a copy in Redis, and a change evicts its page.")

    def backfill(self) -> None:
        self.heading("2. Backfill the rows that exist")
        self.run_agent()
        shelf = self.show()
        self.check(shelf.agrees and bool(shelf.mysql), f"Both sinks have the {len(shelf.mysql)} products on sale.")

    def update(self) -> None:
        self.heading("3. Follow an UPDATE")
        for id in 1, 2:
            self.stage.redis.client.set(f"page:product:{id}", "<html>")
            self.say(f"redis> SET page:product:{id} <html>", "cyan")
        self.show(1, 2)
        self.write("UPDATE products SET price = 39.00 WHERE id = 1")
        self.wait()
        shelf = self.show(1, 2)
        self.check(shelf.agrees, "The new price is in the index and in the copy.")
        self.check(shelf.pages == {2}, "The kettle's page is evicted, and the grinder's is still cached.")

    def rename(self) -> None:
        self.heading("4. Rename a brand, which its products' documents include")
        self.write("UPDATE brands SET name = 'Daybreak' WHERE id = 1")
        self.wait()
        truth, indexed, copies = brands(self.stage)
        table = Table("product", "brand in MySQL", "OpenSearch", "Redis copy", box=box.SIMPLE_HEAD, show_edge=False)
        for id in 1, 2, 3:
            table.add_row(f"{id} {self.names[id]}", truth[id], indexed.get(id), copies.get(id))
        self.console.print(Padding(table, (1, 0, 1, INDENT - 1), expand=False))
        self.check(truth == indexed == copies, "One row changed, and both of the brand's products have its new name.")

    def crash(self) -> None:
        stage = self.stage
        self.heading("5. Kill the agent, and write while it is down")
        self.say(f"$ kill -9 -{stage.agent.pid}", "cyan")
        stage.kill_agent()
        for statement in WHILE_DOWN:
            self.write(statement)
        self.check(not self.show(2, 3, 8).agrees, "Both sinks are now out of date, where marked (!).")

        self.heading("6. Resume from the saved GTID")
        saved = {lane["lane"]: lane["position"] for lane in json.loads(stage.call("status", "--json"))["lanes"]}
        self.run_agent()
        resumed = {event["lane"]: event["gtids"] for event in stage.events("following")}
        for lane, gtids in sorted(resumed.items()):
            self.say(f"{lane:<6} resumed after {gtids}")
        shelf = self.show(2, 3, 8)
        self.check(resumed == saved and not stage.events("reconciling"), "It went on from there, with no new backfill.")
        self.check(shelf.agrees and not shelf.pages, "Both sinks match MySQL, and the grinder's page is evicted.")

    def stay(self) -> None:
        self.heading("Your turn")
        with self.console.status("Fetching clients"):
            playground.write_clients(self.stage)
        with contextlib.suppress(KeyboardInterrupt):
            shoppers.open_shop(self.stage)
            self.say(f"Shoppers now change {len(shoppers.NAMES)} further products, several times a second.")
            self.offer_console()
            self.say(f"Config: {self.stage.config}")
            self.say(f"Log:    {self.stage.log}")
            self.say("In another terminal, try:\n")
            for command in f"cd {shlex.quote(str(self.stage.folder))}", *playground.SUGGESTIONS:
                self.say(command, "cyan")
            self.console.print()
            self.say("This changes a row behind binsync's back. Find it with Verify in the console:\n")
            self.say(playground.UNLOGGED_WRITE, "cyan")
            self.console.print()
            self.say("Ctrl-C stops everything.")
            raise self.stage.failure(f"the agent ended with status {self.stage.agent.wait()}")

    def offer_console(self) -> None:
        try:
            require_extra()
        except ConfigError as error:
            self.say(f"For the console, {error.problems[0].fix}.")
        else:
            self.say(f"Watch them in the console: {self.stage.start_console()}\n", "bold")

    def run_agent(self) -> None:
        self.say("$ binsync run &", "cyan")
        self.stage.start_agent()
        self.wait()

    def wait(self) -> None:
        self.say("$ binsync wait", "cyan")
        self.stage.call("wait", "--timeout", "90")

    def write(self, statement: str) -> None:
        self.say(f"mysql> {statement};", "cyan")
        self.stage.sql(statement)

    def show(self, *ids: int) -> Shelf:
        """These products, or all that are on sale."""
        shelf = look(self.stage)
        self.names |= dict(self.stage.sql("SELECT id, name FROM products"))  # A deleted product keeps its name.
        table = shelf.table({id: self.names[id] for id in ids or sorted(shelf.mysql)})
        self.console.print(Padding(table, (1, 0, 1, INDENT - 1), expand=False))
        return shelf

    def check(self, holds: bool, claim: str) -> None:
        if not holds:
            raise self.stage.failure(f"this should be so, and isn't: {claim}")
        self.say(f"ok  {claim}", "green")

    def heading(self, text: str) -> None:
        self.console.print(f"\n{text}", style="bold")

    def say(self, text: str, style: str = "") -> None:
        self.console.print(" " * INDENT + text, style=style)
