"""A lane is one process that serves one sink from one shard. A sink that invalidates has one more for each replica."""

from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class LaneId:
    sink: str
    shard: str = ""
    replica: str = ""  # HOST:PORT

    @property
    def name(self) -> str:
        """[SHARD/]SINK[@HOST:PORT], as users and stored keys have it."""
        return f"{self.shard}/" * bool(self.shard) + self.sink + f"@{self.replica}" * bool(self.replica)

    @property
    def main(self) -> "LaneId":
        """The sink's own lane, for that of a replica."""
        return LaneId(self.sink, self.shard)

    @classmethod
    def parse(cls, name: str) -> "LaneId":
        """Only for the name of another deployment's lane, which a stored key gives."""
        main, _, replica = name.partition("@")
        shard, _, sink = main.rpartition("/")
        return cls(sink, shard, replica)

    def __str__(self) -> str:
        return self.name
