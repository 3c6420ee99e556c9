"""The status of many lanes. They are asked side by side, so a silent server delays only its own."""

import functools
import time
from collections.abc import Generator
from multiprocessing.pool import AsyncResult, ThreadPool

from binsync.admin.status import LaneStatus, Observer, lane_status
from binsync.config.model import Config
from binsync.model.lane_id import LaneId

ASKING = "asking"

THREADS = 256
LOOKS_PER_SECOND = 20  # Over all lanes. Each is asked once a second, unless there are more than this.

SNAPSHOT_SECONDS = 0.5


def lane_statuses(config: Config, lanes: list[LaneId]) -> list[LaneStatus]:
    with ThreadPool(min(len(lanes), THREADS)) as pool:
        return pool.map(functools.partial(lane_status, config), lanes, chunksize=1)


def snapshots(config: Config, lanes: list[LaneId]) -> Generator[list[LaneStatus], None, None]:
    """Each lane's latest answer, without end. One that takes long keeps its last."""
    observers = {lane: Observer(config, lane) for lane in lanes}
    latest = {lane: LaneStatus(lane.name, ASKING, "the servers' first answer") for lane in lanes}
    rest = max(1, len(lanes) / LOOKS_PER_SECOND)
    due = dict.fromkeys(lanes, 0.0)
    asked: dict[LaneId, AsyncResult[LaneStatus]] = {}
    with ThreadPool(min(len(lanes), THREADS)) as pool:
        while True:
            now = time.monotonic()
            for lane in lanes:
                if lane in asked and asked[lane].ready():
                    latest[lane] = asked.pop(lane).get()
                if lane not in asked and now >= due[lane]:
                    asked[lane], due[lane] = pool.apply_async(observers[lane].look), now + rest
            yield list(latest.values())
            time.sleep(SNAPSHOT_SECONDS)
