"""A rule's `transform`: the user's function from a document to a document, or to None for no document."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import orjson

from binsync.errors import RowError
from binsync.mapping.code_digests import code_digest
from binsync.mapping.user_code import Document, failure, json_form, load_function, own_copy
from binsync.model.batch import STAMP


@dataclass(frozen=True)
class Transform:
    function: Callable[[Document], object]
    digest: str  # Of its module's source, so that an edit of a helper counts too.
    code: str  # Likewise, without its comments.

    def render(self, document: Document, stamp: Document) -> bytes | None:
        try:
            result = self.function(own_copy(document))
        except (Exception, SystemExit) as error:
            raise failure("the transform", error) from None
        if result is None:
            return None
        if not isinstance(result, dict) or STAMP in result:
            raise RowError(f"a transform must return None, or a dict without the key `{STAMP}`")
        try:
            return b"%b" % orjson.dumps({**result, **stamp}, json_form)
        except orjson.JSONEncodeError as error:
            raise RowError(f"the transform's result is not JSON: {error.__cause__ or error}") from None


@cache
def load_transform(name: str, folder: str) -> Transform:
    function, sources = load_function(name, folder)
    return Transform(function, hashlib.sha256(repr(sources).encode()).hexdigest(), code_digest(sources))
