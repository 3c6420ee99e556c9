"""Whether a URL leads to one server or to a Cluster, which only the server can say."""

import contextlib

from binsync.errors import Outage
from binsync.sinks.redis.address import RedisAddress, redis_address
from binsync.sinks.redis.client import Client
from binsync.sinks.redis.cluster.sink import RedisCluster
from binsync.sinks.redis.cluster.topology import known_nodes
from binsync.sinks.redis.sink import Redis


def open_redis(url: str, deployment: str, lane: str) -> Redis:
    address = redis_address(url)
    if url in known_nodes or (not address.service and is_cluster(address)):
        return RedisCluster(url, deployment, lane)
    return Redis(url, deployment, lane)


def is_cluster(address: RedisAddress) -> bool:
    failures = []
    for node in address.nodes:
        try:
            with contextlib.closing(Client(address.url_of(node))) as client:
                found = client.info("cluster").get("cluster_enabled") == "1"
        except Outage as error:
            failures.append(error)
            continue
        if found or len(address.nodes) == 1:
            return found
        outage = Outage(f"{client.name} is not in a Cluster, so list it alone; for Sentinels, use redis+sentinel://")
        outage.is_misconfigured = True
        raise outage
    raise failures[0]
