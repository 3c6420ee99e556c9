"""The binlog as a Source: choosing a server, and what a connection to it can do."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence

from binsync.config.model import History
from binsync.errors import Outage, Problem, Refused, outage_problem
from binsync.model.checkpoint import Checkpoint, Position
from binsync.model.schema import Table
from binsync.net.addresses import MysqlAddress
from binsync.source.binlog.dumps import nearest_file
from binsync.source.binlog.lag import BinlogLagProbe
from binsync.source.binlog.stream import BinlogStream
from binsync.source.changes import Selected, Subscriber
from binsync.source.protocol import Head, ReplicaDown, Traits, Verdict
from binsync.source.server import failover
from binsync.source.server.choice import choose, keep_only, most_advanced, survey
from binsync.source.server.consistent_snapshot import MysqlSnapshot, logs_cascades
from binsync.source.server.gtid import GtidSet
from binsync.source.server.preflight import NO_LOG, gtid_advice, server_problems, server_warnings, version_problems
from binsync.source.server.replica import MysqlReplica, is_down, is_stranger
from binsync.source.server.server import Server, machine_of
from binsync.source.server.table_times import MysqlTimes
from binsync.source.server.tables import MysqlTables, server_time
from binsync.source.tables import TableTimes


class BinlogSource:
    def __init__(self, history: History) -> None:
        self.addresses, self.replicas = history.addresses, history.replica_addresses

    def parse(self, text: str) -> GtidSet:
        return GtidSet.parse(text)

    def connect(self, checkpoint: Checkpoint | None = None, preferred: str = "") -> "BinlogConnection":
        followed, history = (checkpoint.server, failover.applied(checkpoint.position)) if checkpoint else ("", None)
        servers = survey(self.addresses, history)
        server = choose(servers, preferred or followed, history)
        return BinlogConnection(server, self.addresses, len(servers) == len(self.addresses))

    def head(self, checkpoint: Checkpoint | None) -> Head:
        followed, history = (checkpoint.server, GtidSet.parse(checkpoint.position.gtids)) if checkpoint else ("", None)
        servers = survey(self.addresses, history)
        try:
            best = most_advanced(servers, followed, history)
            if best.by_place and not best.last_executed.spans:  # Every checkpoint would seem to have reached that.
                raise Refused(server_problems(best.session))
            time = server_time(best.session)
        finally:
            for server in servers:
                server.close()
        return Head(best.last_executed, not best.read_only, {server.id for server in servers}, time)

    def lag_probe(self) -> BinlogLagProbe:
        return BinlogLagProbe(self.addresses)

    def is_down(self, replica: MysqlAddress) -> bool:
        return is_down(replica)

    def examine(
        self, where: Callable[..., str], problems: list[Problem], warnings: list[Problem]
    ) -> "BinlogConnection | None":
        servers = []
        for number, address in enumerate(self.addresses):
            try:
                servers.append(Server(address))
                problems += server_problems(servers[-1].session)
                warnings += server_warnings(servers[-1].session)
            except Outage as error:
                problems.append(outage_problem(where("url", number), error))
        sessions = [server.session for server in servers]
        if any(map(server_problems, sessions)) and not any(map(version_problems, sessions)):
            warnings.append(
                Problem(where(), "if you can't make those changes, binsync can do without the binlog", NO_LOG)
            )
        best = keep_only(most_advanced(servers), servers) if servers else None
        for number, address in enumerate(self.replicas):
            try:
                if is_stranger(address, best):
                    cause = f"{address} has none of the source's transactions"
                    fix = "list only servers that replicate from the source: by GTID, or directly if it has none"
                    problems.append(Problem(where("replicas", number), cause, fix))
            except ReplicaDown as error:  # That stops nothing.
                warnings.append(Problem(where("replicas", number), str(error), "correct the URL, or start the server"))
            except Outage as error:
                problems.append(Problem(where("replicas", number), str(error), "correct the user and the password"))
        return BinlogConnection(best, self.addresses, len(servers) == len(self.addresses)) if best else None


class BinlogConnection:
    traits = Traits()

    def __init__(self, server: Server, addresses: Sequence[MysqlAddress], all_answered: bool) -> None:
        self.server, self.addresses, self.all_answered = server, addresses, all_answered
        self.id, self.address, self.mariadb = server.id, server.session.address, server.session.mariadb
        self.times = MysqlTimes(server.session)

    @functools.cached_property
    def tables(self) -> MysqlTables:
        return MysqlTables(self.server.session)

    @property
    def collations(self) -> Mapping[int, str]:
        return self.tables.catalog.collations

    @property
    def ignores_case(self) -> bool:
        return self.tables.ignores_case

    def machine(self) -> str:
        return machine_of(self.server.session, self.id)

    def problems(self) -> list[Problem]:
        return server_problems(self.server.session)

    def table_problems(self, tables: Collection[Table]) -> list[Problem]:
        return []

    def advice(self, tables: Collection[Table]) -> list[Problem]:
        return gtid_advice(self.server.session)

    def now(self) -> GtidSet:
        return self.server.executed()

    def expect_visible(self, offset: GtidSet) -> None:
        self.server.expect_visible(offset)

    def await_visible(self, offset: GtidSet) -> None:
        self.server.await_visible(offset)

    def judge(self, checkpoint: Checkpoint, atomic_sink: bool) -> Verdict:
        server = self.server
        server.continue_from(failover.applied(checkpoint.position))
        verdict = failover.judge(checkpoint, server.id, server.executed(), server.read_only, atomic_sink)
        if verdict is Verdict.UNTRACEABLE and server.read_only and not self.all_answered:
            return Verdict.BEHIND
        if verdict is Verdict.CONTINUES and server.id == checkpoint.server and checkpoint.file:
            return failover.judge_file(checkpoint.file, nearest_file(server, checkpoint.file.number), server.read_only)
        return verdict

    def has_purged(self, checkpoint: Checkpoint) -> bool:
        applied = failover.applied(checkpoint.position)
        return self.server.by_place == bool(applied.place) and bool(applied.behind(self.server.purged()))

    def stream(
        self,
        start: Position,
        subscriber: Subscriber[Selected],
        peek: Callable[[TableTimes], None] | None = None,
        notes: str = "",
    ) -> BinlogStream[Selected]:
        return BinlogStream(self.server, self, self.tables.catalog, start, notes, subscriber, self.addresses, peek)

    def snapshot(self) -> MysqlSnapshot | None:
        return (
            None if logs_cascades(self.server.session) else MysqlSnapshot(self.address, self.id, self.server.committed)
        )

    def replica(self, address: MysqlAddress) -> MysqlReplica:
        return MysqlReplica(address, self.server)

    def close(self) -> None:
        self.server.close()
