"""Bulk requests: split by size, and retried item by item."""

import bisect
import gc
from collections.abc import Sequence
from itertools import accumulate

import tenacity

from binsync.sinks.opensearch.aliases import WriteAliases
from binsync.sinks.opensearch.client import TIMED_OUT, Client, Json, SearchError

REQUEST_BYTES = 5 << 20
FRUITLESS_ATTEMPTS = 6  # Then the lane reports an outage, and goes on trying from its checkpoint.
TRANSIENT = (0, 429, 500, 502, 503, 504)
OK, NOT_FOUND, CONFLICT, TOO_LARGE, BUSY, SERVER_ERROR = 200, 404, 409, 413, 429, 500
QUERY = {"require_alias": True, "filter_path": "errors,items.*.status,items.*.error"}
NO_ERRORS = '{"errors":false,'
NO_ROUTING = "routing_missing_exception"
# Errors of one document. Any other would hit every document, and is an outage.
REJECTIONS = ("mapper_parsing_exception", "document_parsing_exception", "strict_dynamic_mapping_exception", NO_ROUTING)
# An illegal_argument_exception may also come from an ingest pipeline, unless it starts like one of these.
FROM_INDEXING = ("Document contains", "DocValuesField", "Limit of ", "mapper [", "startOffset ", "can't merge ")


class Bulk:
    """Items to send to one index, each of which is harmless to repeat. With `aliases`, through its write alias."""

    def __init__(self, client: Client, index: str, items: Sequence[bytes], aliases: WriteAliases | None = None) -> None:
        self.client, self.index, self.items, self.aliases = client, index, items, aliases
        self.conflicts: list[int] = []
        self.absent: set[int] = set()  # Those of the conflicts whose condition found no document.
        self.pending = list(range(len(items)))
        self.rejected: dict[int, str] = {}
        self.request_bytes = REQUEST_BYTES
        self.fruitless = 0
        self.has_pipeline: bool | None = None  # Asked only when an error leaves it in doubt.

    def send(self) -> dict[int, str]:
        """The reason for each item that was rejected for good."""
        tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda e: isinstance(e, SearchError) and e.status in TRANSIENT),
            wait=tenacity.wait_random_exponential(multiplier=0.05, max=1),
            stop=lambda _: self.fruitless >= FRUITLESS_ATTEMPTS,
            before_sleep=lambda _: gc.collect(),  # type: ignore[arg-type]
            reraise=True,
        )(self._attempt)
        # tenacity's state and each error's traceback are cycles that hold the items, and a lane seldom collects.
        self.items = ()
        return self.rejected

    def _attempt(self) -> None:
        self.fruitless += 1
        while self.pending:
            numbers = self._next_request()
            try:
                again, refusal = self._request(numbers)
            except SearchError as error:
                if error.status != TOO_LARGE:
                    raise
                if len(numbers) > 1:
                    self.request_bytes = sum(len(self.items[number]) for number in numbers) // 2
                    continue
                self.rejected[numbers[0]] = "the document is larger than the server's http.max_content_length"
                again, refusal = [], None
            if len(again) < len(numbers):
                self.fruitless = 0
            self.pending = again + self.pending[len(numbers) :]
            if refusal:
                raise refusal

    def _next_request(self) -> list[int]:
        sizes = [*accumulate(map(len, map(self.items.__getitem__, self.pending)))]
        return self.pending[: max(1, bisect.bisect(sizes, self.request_bytes))]

    def _target(self) -> str:
        return self.aliases.current[self.index] if self.aliases else self.index

    def _post(self, target: str, numbers: list[int]) -> Json:
        body = b"".join(map(self.items.__getitem__, numbers))
        try:
            status, text = self.client.exchange("POST", [target, "_bulk"], QUERY, body)
            if status == OK and text.startswith(NO_ERRORS):  # Then the items are not worth parsing.
                return {"errors": False}
            return self.client.reply(status, text, with_reason=False)
        except SearchError as error:
            if self.aliases and (error.status in (0, TIMED_OUT) or error.status >= SERVER_ERROR):
                self.aliases.doubt(self.index, target)
            raise

    def _request(self, numbers: list[int]) -> tuple[list[int], SearchError | None]:
        reply = self._post(target := self._target(), numbers)
        again, refusal, knew = [], None, self.has_pipeline
        for number, item in zip(numbers, reply["items"], strict=True) if reply["errors"] else ():
            (result,) = item.values()
            error, status = result.get("error"), result["status"]
            if not error:
                continue
            if status == CONFLICT:
                self.conflicts.append(number)
                if str(error.get("reason")).endswith("no document was found"):
                    self.absent.add(number)
                continue
            if status == NOT_FOUND and target != self._target():  # Another batch has retired the alias meanwhile.
                again.append(number)
                continue
            if error["type"] == NO_ROUTING and "delete" in item:  # No such document can exist.
                continue
            if self._is_rejection(error):
                if self.has_pipeline != knew:  # A pipeline may have failed it, and been removed since.
                    again.append(number)
                else:
                    self.rejected[number] = self.client.reason(error)
                continue
            # Only a block's reason is known to hold nothing from the document.
            reason = self.client.reason(error) if error["type"] == "cluster_block_exception" else ""
            if not reason and status != BUSY and self._has_pipeline():
                reason = "see whether the index's ingest pipeline fails"
            refusal = SearchError(self.client.name, status, error["type"], reason)
            if status not in TRANSIENT:
                raise refusal
            again.append(number)
        return again, refusal

    def _is_rejection(self, error: Json) -> bool:
        if error["type"] != "illegal_argument_exception":
            return error["type"] in REJECTIONS
        reason = str(error.get("reason"))
        return reason.startswith(FROM_INDEXING) or not (reason.startswith("no write index") or self._has_pipeline())

    def _has_pipeline(self) -> bool:
        if self.has_pipeline is None:
            found = self.client.settings([self.index], "index.default_pipeline,index.final_pipeline")
            self.has_pipeline = any(name != "_none" for settings in found.values() for name in settings.values())
        return self.has_pipeline
