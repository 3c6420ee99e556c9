"""What each path answers. The probes give states and no causes, since their port may be open to a network."""

import time
from collections.abc import Mapping
from http import HTTPStatus

from prometheus_client import generate_latest

from binsync.engine.monitoring.health import Chart
from binsync.engine.monitoring.metrics import Scrape


def page(deployment: str, charts: Mapping[str, Chart], path: str) -> tuple[HTTPStatus, bytes]:
    now = time.monotonic()
    if path == "/metrics":
        return HTTPStatus.OK, generate_latest(Scrape(deployment, charts, now))
    if path == "/healthz":
        is_well = not any(chart.is_stuck(now) for chart in charts.values())
    elif path == "/readyz":
        is_well = all(chart.is_ready(now) for chart in charts.values())
    else:
        return HTTPStatus.NOT_FOUND, b"Try /metrics, /healthz or /readyz.\n"
    lines = "".join(f"{lane}: {chart.describe(now)}\n" for lane, chart in charts.items())
    return HTTPStatus.OK if is_well else HTTPStatus.SERVICE_UNAVAILABLE, lines.encode()
