"""The servers, the proxies through which binsync reaches them, and two agents."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

from binsync.sandbox import RedisCluster, RedisServer, SentinelGroup
from binsync.sandbox.server import HOST
from tests import eager_workers
from tests.agent import Agent
from tests.chaos.caches import Clustered, Single, UnderSentinel
from tests.chaos.schema import DATABASE, TABLES
from tests.chaos.servers import MARIADB, MYSQL_OPTIONS, VERSION, Copy, Mysql
from tests.chaos.web import RULES as WEB_RULES
from tests.chaos.web import Web
from tests.faults import Proxy, SearchProxy
from tests.search import new_server


class HousedAgent(Agent):
    """Agents that have the same `state_home` stand for processes on one machine."""

    state_home = None

    def command(self, *arguments):
        """Its few workers go to whichever lanes ask first, so the others copy without."""
        return ["env", f"XDG_STATE_HOME={self.state_home}", *eager_workers.COMMAND, *arguments, "-c", str(self.file)]


class Stage(contextlib.ExitStack):
    def open(self, folder, source):
        self.folder, self.source, self.spoiled_files = folder, source, set()
        self.servers = [self.push(Mysql(VERSION, (*MYSQL_OPTIONS, *source.options))) for _ in range(2)]
        self.redis, self.search = self.push(RedisServer()), self.push(new_server())
        with ThreadPoolExecutor() as pool:
            starts = pool.map(lambda server: server.start(), [self.search, *self.servers, self.redis])
            self.sentinel, self.cluster = self.enter_context(SentinelGroup()), self.enter_context(RedisCluster())
            self.cluster_pair = self.cluster.servers[0], self.cluster.add_replica(self.cluster.servers[0])
            list(starts)
        self.caches = {
            "cache": Single(self.redis),
            "sentinel": UnderSentinel(self.sentinel),
            "cluster": Clustered(self.cluster),
        }
        self.era = 0  # How many failovers there have been.
        self.replica.replicate_from(self.primary)
        self.primary.sql(f"CREATE DATABASE {DATABASE}; USE {DATABASE}; {TABLES}")

        self.search_front = self.push(SearchProxy(self.search.port))
        targets = {"mysql 0": self.servers[0], "mysql 1": self.servers[1], "redis": self.redis}
        self.links = {name: self.push(Proxy(to.port)) for name, to in (targets | {"search": self.search_front}).items()}
        self.sinks = {
            "cache": {"redis": f"redis://{HOST}:{self.links['redis'].port}/0"},
            "search": {self.search.key: f"http://{HOST}:{self.links['search'].port}"},
            "sentinel": {"redis": self.sentinel.url},
            "cluster": {"redis": "redis://" + ",".join(f"{HOST}:{server.port}" for server in self.cluster.servers)},
        }
        self.web = self.enter_context(Web())
        self.sinks, self.links["web"] = self.sinks | self.web.sinks, self.web.link
        source.prepare(self)
        self.replica.catch_up(self.primary)
        self.agents = [self._agent(folder / f"agent-{number}") for number in range(2)]

    @property
    def primary(self):
        return self.servers[self.era % 2]

    @property
    def replica(self):
        return self.servers[1 - self.era % 2]

    def rebuild_replica(self):
        place = self.servers.index(self.replica)
        self.replica.close()
        self.servers[place] = self.push(Copy(self.primary))
        self.links[f"mysql {place}"].retarget(self.replica.port)
        self.replica.start()
        if MARIADB:  # It doesn't count as applied what another server wrote to its log.
            self.replica.sql("SET GLOBAL gtid_slave_pos = @@gtid_binlog_pos")
        self.replica.replicate_from(self.primary)

    def events(self, name):
        return [event for agent in self.agents for event in agent.events(name)]

    def rereads(self, lane):
        """How many transactions the lane has read in part on one server, and again on another."""
        return sum(event["lane"] == lane for event in self.events("reading a transaction again"))

    def leader(self, lane):
        def last_led(agent):
            return max((event["time"] for event in agent.events("following") if event["lane"] == lane), default="")

        return max(self.agents, key=last_led)

    def configured(self, folder, url):
        agent = HousedAgent(folder, "chaos", url, None)
        agent.state_home = self.folder / "state"
        rules = self.source.rules | WEB_RULES
        return agent.configure(
            rules, sinks=self.sinks, source={"url": url, "backfill_workers": 1} | self.source.section
        )

    def _agent(self, folder):
        urls = [
            server.url(DATABASE).replace(f":{server.port}/", f":{self.links[f'mysql {place}'].port}/")
            + "?ssl-mode=disabled"
            for place, server in enumerate(self.servers)
        ]
        folder.mkdir()
        agent = self.configured(folder, urls)
        self.callback(agent.close)
        agent.start()
        return agent
