"""A worker's process. It only reads, and holds no state, so it may be killed at any time."""

import contextlib
import gc
import os
import pickle
import select
import socket
import sys
import threading

from binsync.engine.workers.excerpt import Excerpt
from binsync.engine.workers.messages import INSTALLED_AT, Failure, Greeting, Order, receive, send
from binsync.errors import BinsyncError, describe_bug
from binsync.mapping.rendering import Stamp
from binsync.stdio import prepare_streams


def serve(channel: socket.socket) -> None:
    greeting: Greeting = receive(channel)
    if greeting.installed_at != INSTALLED_AT:
        raise BinsyncError("binsync has been installed anew since this process started")
    with contextlib.closing(greeting.connect()) as tables:
        send(channel, None)
        order: Order | None
        while order := receive(channel):
            if order.excerpt:
                excerpt: Excerpt = pickle.loads(order.excerpt)
                copier = excerpt.copier(tables, stamp := Stamp(excerpt.config.name))
            stamp.epoch, tables.until = order.epoch, order.until
            send(channel, copier.chunk(order.after, order.limit))


def end_with_parent(channel: socket.socket) -> None:
    """Also in the middle of a query."""
    poller = select.poll()
    poller.register(channel, select.POLLHUP)
    poller.poll()
    os._exit(0)


def main() -> None:
    channel = socket.socket(fileno=int(sys.argv[1]))
    channel.set_inheritable(False)
    threading.Thread(target=end_with_parent, args=[channel], daemon=True).start()
    prepare_streams()
    sys.stdout = sys.stderr  # That flushes each line, and this process ends without a flush.
    gc.freeze()
    gc.set_threshold(100_000, 10, 10)
    bytes(8 << 20)  # Once glibc has seen so large a block freed, it keeps one chunk's memory for the next.
    try:
        serve(channel)
    except Exception as error:
        with contextlib.suppress(OSError):
            send(channel, Failure(str(error) if isinstance(error, BinsyncError) else describe_bug(error)))
    os._exit(0)  # A transform's library may keep threads for good.


if __name__ == "__main__":
    main()
