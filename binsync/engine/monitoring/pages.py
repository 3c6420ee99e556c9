"""What each path answers. The probes give states and no causes, since their port may be open to a network."""

import time
from collections.abc import Mapping
from http import HTTPStatus

from prometheus_client import generate_latest

from binsync.engine.monitoring.health import LaneHealth
from binsync.engine.monitoring.metrics import Scrape
from binsync.model.lane_id import LaneId


def page(deployment: str, healths: Mapping[LaneId, LaneHealth], path: str) -> tuple[HTTPStatus, bytes]:
    now = time.monotonic()
    if path == "/metrics":
        return HTTPStatus.OK, generate_latest(Scrape(deployment, healths, now))
    if path == "/healthz":
        is_well = not any(health.is_stuck(now) for health in healths.values())
    elif path == "/readyz":
        is_well = all(health.is_ready(now) for health in healths.values())
    else:
        return HTTPStatus.NOT_FOUND, b"Try /metrics, /healthz or /readyz.\n"
    lines = "".join(f"{lane}: {health.describe(now)}\n" for lane, health in healths.items())
    return HTTPStatus.OK if is_well else HTTPStatus.SERVICE_UNAVAILABLE, lines.encode()
