"""A rule's `computed` fields: costly values that are made only where no stored document has them.

A row is rendered without them, as an `Unfinished` document. Its stamp has a digest for each, of the function and its
inputs, so a stored value with the same digest is still right, however the row came to be written again.
"""

import hashlib
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import orjson

from binsync.config.model import Computed
from binsync.errors import RowError, Unfit
from binsync.mapping.code_digests import code_digest
from binsync.mapping.fields import located
from binsync.mapping.transform import Transform
from binsync.mapping.user_code import Document, failure, json_form, load_function, own_copy
from binsync.model.batch import COMPUTED, STAMP, computed_digests, without_stamp
from binsync.model.exact_json import members, raw_members, with_members
from binsync.model.schema import suggestion
from binsync.model.values import DUMP_OPTIONS, dump, plain

ROWS_PER_CALL = 64
CALLING = threading.Lock()  # So that a function needn't be safe for threads.

Outcomes = dict[str, bytes | RowError]  # By digest: a value in JSON, or why there is none.


@dataclass(frozen=True, eq=False)
class ComputedField:
    name: str
    inputs: tuple[str, ...]
    function: Callable[[list[Document]], Any]
    identity: str

    def need(self, document: Document) -> "Need":
        inputs = {name: document[name] for name in self.inputs}
        text = orjson.dumps([self.identity, *inputs.items()], plain, DUMP_OPTIONS)
        return Need(self, inputs, hashlib.sha256(text).hexdigest()[:32])

    def outcomes(self, needs: Sequence["Need"]) -> Iterator[Outcomes]:
        """One for each call. A call that fails is halved until the guilty rows stand alone. `Retry` raises Outage."""
        try:
            values = self._call([own_copy(need.inputs) for need in needs])
        except RowError as error:
            if len(needs) == 1:
                yield {needs[0].digest: error}
                return
        else:
            yield {need.digest: self._in_json(value) for need, value in zip(needs, values, strict=True)}
            return
        yield from self.outcomes(needs[: len(needs) // 2])
        yield from self.outcomes(needs[len(needs) // 2 :])

    def _call(self, inputs: list[Document]) -> list[object]:
        count, what = len(inputs), f"the function of `{self.name}`"
        try:
            with CALLING:
                result = self.function(inputs)
                is_list = isinstance(result, Iterable) and not isinstance(result, str | bytes | Mapping | set)
                values = list(result) if is_list else []
        except (Exception, SystemExit) as error:
            raise failure(what, error) from None
        if len(values) != count:
            given = f"{len(values)} values" if is_list else f"a {type(result).__name__}"
            raise RowError(f"{what} must return a list with one value for each input; for {count} it gave {given}")
        return values

    def _in_json(self, value: object) -> bytes | RowError:
        try:
            return b"%b" % orjson.dumps(value, json_form, orjson.OPT_SERIALIZE_NUMPY)
        except orjson.JSONEncodeError as error:
            return RowError(f"the value of `{self.name}` is not JSON: {error.__cause__ or error}")


class Need(NamedTuple):
    field: ComputedField
    inputs: Document
    digest: str


class Unfinished(bytes):
    """A document without its computed fields. It can be compared with a stored one, but must not be written."""

    needs: list[Need]
    rule: str
    stamp: Document

    def finished(self, outcomes: Outcomes) -> bytes:
        """Itself while a value is lacking. Raises RowError if one can't be had."""
        values = {}
        for need in self.needs:
            if isinstance(outcome := outcomes.get(need.digest), RowError):
                raise outcome.with_traceback(None)
            if outcome is not None:
                values[need.field.name] = outcome
        if len(values) < len(self.needs):
            return self
        own = without_stamp(self)  # The stamp has their names too, and would have every document taken apart.
        return with_members(self, values, [name for name in values if dump(name) in own])

    def completed(self, stored: bytes = b"") -> bytes:
        """For a command that shows one row: with the `stored` document's values where they are current."""
        outcomes = Outcomes(stored_values(raw_members(stored)))
        for fresh in compute([self], outcomes):
            outcomes |= fresh
        return self.finished(outcomes)


def bind_computed(written: Mapping[str, Computed], fields: Collection[str], folder: str) -> tuple[ComputedField, ...]:
    """`fields` are the names of the rule's fields and includes."""
    bound = []
    for name, each in written.items():
        with located("computed", name):
            if name in fields:
                raise Unfit(f"the rule has a field or an include `{name}` already; rename one of them")
            for unknown in (text for text in each.from_ if text not in fields):
                fix = suggestion(unknown, fields) or "; list it under `fields`"
                raise Unfit(f"`from` names `{unknown}`, which is no field or include of the rule{fix}")
            function = load_function(each.call, folder).call
            bound.append(ComputedField(name, tuple(each.from_), function, identity_of(each.call, folder)))
    return tuple(bound)


@cache
def identity_of(call: str, folder: str) -> str:
    """An edit of another function in the module, such as the transform, leaves it alone."""
    (function, sources), name = load_function(call, folder), call.partition(":")[2]
    return f"{name} {code_digest(sources, [name, getattr(function, '__name__', name)])}"


def python_renderer(
    rule: str, fields: Sequence[ComputedField], transform: Transform | None
) -> Callable[[Document, Document], bytes | None] | None:
    """From a document and its stamp to a body. None for a rule that has no function of the user's."""
    return partial(render, rule, fields, transform) if fields else transform.render if transform else None


def render(
    rule: str, fields: Sequence[ComputedField], transform: Transform | None, document: Document, stamped: Document
) -> Unfinished | None:
    needs = [field.need(document) for field in fields]
    stamped[STAMP][COMPUTED] = {need.field.name: need.digest for need in needs}
    if not (body := transform.render(document, stamped) if transform else dump(document | stamped)):
        return None
    unfinished = Unfinished(body)
    unfinished.needs, unfinished.rule, unfinished.stamp = needs, rule, stamped[STAMP]
    return unfinished


def stored_values(raw: Mapping[str, bytes]) -> dict[str, bytes]:
    """By digest, from a document's members."""
    return {digest: raw[name] for name, digest in computed_digests(members(raw.get(STAMP, b""))).items() if name in raw}


def compute(documents: Iterable[Unfinished], known: Container[str]) -> Iterator[Outcomes]:
    """Call by call, what they need beyond the `known` digests. Rows with equal inputs share one value."""
    needs = {need.digest: need for document in documents for need in document.needs if need.digest not in known}
    by_function = defaultdict(list)
    for need in needs.values():
        by_function[need.field.name, need.field.identity, need.field.inputs].append(need)
    for own in by_function.values():
        for first in range(0, len(own), ROWS_PER_CALL):
            yield from own[0].field.outcomes(own[first : first + ROWS_PER_CALL])
