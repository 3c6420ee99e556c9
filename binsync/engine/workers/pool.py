"""Worker processes, each with a thread here that hands it orders from one queue."""

import contextlib
import queue
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from binsync.engine.readback.copier import RenderedChunk
from binsync.engine.workers import capacity
from binsync.engine.workers.messages import INSTALLED_AT, Failure, Greeting, Order, receive, send
from binsync.source.tables import TableRanges

# A new interpreter, since a fork would inherit the locks that other threads hold. -P keeps the current folder out.
COMMAND = sys.executable, "-P", "-m", "binsync.engine.workers.worker"
LEAVE_SECONDS = 0.2  # For idle workers to log out. MySQL would count their connections as aborted.

Orders = queue.SimpleQueue[tuple[Order, Future[RenderedChunk]] | None]


class WorkerFailed(Exception):
    pass


class Worker:
    """Its thread sets `is_ready` and `failure`. The future of an order that fails is never done."""

    def __init__(self, slot: int, greeting: Greeting, orders: Orders) -> None:
        self.slot, self.is_ready, self.failure = slot, False, ""
        self.channel, theirs = socket.socketpair()
        with theirs:
            # In a group of its own, so that Ctrl-C reaches only the process that will end it.
            self.process = subprocess.Popen(
                [*COMMAND, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=2,  # What a transform prints goes to standard error.
                pass_fds=[theirs.fileno()],
                process_group=0,
            )
        self.thread = threading.Thread(target=self._serve, args=(greeting, orders), name="worker", daemon=True)
        self.thread.start()

    def _serve(self, greeting: Greeting, orders: Orders) -> None:
        try:
            self._ask(greeting)
            self.is_ready, excerpt = True, None
            for order, future in iter(orders.get, None):
                if future.set_running_or_notify_cancel():
                    future.set_result(self._ask(order._replace(excerpt=None) if order.excerpt is excerpt else order))
                    excerpt = order.excerpt
                del future  # Or an idle thread would keep its last chunk.
            self._ask(None)
        except WorkerFailed as error:
            self.failure = str(error)
        except (EOFError, OSError):
            self.failure = "a worker's process ended"

    def _ask(self, message: object) -> Any:
        send(self.channel, message)
        if isinstance(reply := receive(self.channel), Failure):
            raise WorkerFailed(reply.cause)
        return reply

    def end(self, patience: float) -> None:
        self.thread.join(patience if self.is_ready else 0)
        self.process.kill()
        with contextlib.suppress(OSError):
            self.channel.shutdown(socket.SHUT_RDWR)  # A transform's own child may hold the other end.
        self.process.wait()
        self.thread.join()
        self.channel.close()
        capacity.release_slot(self.slot)


class WorkerPool:
    """All lanes of one command together have at most `most` workers."""

    def __init__(self, connect: Callable[[], TableRanges], most: int) -> None:
        self.greeting, self.most = Greeting(INSTALLED_AT, connect), most
        self.workers: list[Worker] = []
        self.orders: Orders = queue.SimpleQueue()

    def grow(self) -> int:
        """Starts one in each free slot, without waiting for them. Returns how many. Raises OSError."""
        before = len(self.workers)
        while (slot := capacity.take_slot(self.most)) is not None:
            try:
                self.workers.append(Worker(slot, self.greeting, self.orders))
            except OSError:
                capacity.release_slot(slot)
                raise
        return len(self.workers) - before

    def ready(self) -> int:
        return sum(worker.is_ready for worker in self.workers)

    def failure(self) -> str:
        return next((worker.failure for worker in self.workers if worker.failure), "")

    def submit(self, order: Order) -> Future[RenderedChunk]:
        self.orders.put((order, future := Future[RenderedChunk]()))
        return future

    def close(self) -> None:
        for _ in self.workers:
            self.orders.put(None)
        until = time.monotonic() + LEAVE_SECONDS
        while self.workers:
            self.workers.pop().end(max(until - time.monotonic(), 0))
