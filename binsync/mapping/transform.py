"""A rule's `transform`: the user's function from a document to a document, or to None for no document."""

import contextlib
import hashlib
import importlib
import inspect
import os
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any

import orjson

from binsync.errors import RowError, Unfit
from binsync.model.batch import STAMP
from binsync.model.schema import suggestion
from binsync.model.values import JSON_NULL, InvalidDate, plain

Document = dict[str, Any]
LONGEST_REASON = 500


@dataclass(frozen=True)
class Transform:
    function: Callable[[Document], object]
    digest: str  # Of its module's source, so that an edit of a helper counts too.

    def render(self, document: Document, stamp: Document) -> bytes | None:
        try:
            with contextlib.redirect_stdout(sys.stderr):  # Standard output is for a command's result.
                result = self.function(own_copy(document))
        except (Exception, SystemExit) as error:
            raise RowError(f"the transform raised {described(error)}") from None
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
    """`folder` is the config's, which is searched first."""
    module_name, _, function_name = name.partition(":")
    if folder not in sys.path:
        sys.path.insert(0, folder)
    # Python takes cached bytecode for current if the size and the second match. The digest would then be of other code.
    was_off, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        with contextlib.redirect_stdout(sys.stderr):
            module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        raise Unfit(
            f"importing `{module_name}` raised {described(error)}; correct it, and put it beside the config or on "
            "PYTHONPATH"
        ) from None
    finally:
        sys.dont_write_bytecode = was_off
    function = getattr(module, function_name, None)
    if not callable(function) or inspect.iscoroutinefunction(function):
        near = suggestion(function_name, vars(module)) if function is None else "; it must be a plain function"
        raise Unfit(f"{getattr(module, '__file__', None) or module_name} has no function `{function_name}`{near}")
    homes = {Path(getattr(home, "__file__", None) or "") for home in (module, inspect.getmodule(function))}
    sources = sorted(home.read_bytes() for home in homes if home.is_file())
    return Transform(function, hashlib.sha256(repr(sources).encode()).hexdigest())


def described(error: BaseException) -> str:
    """With the line of the user's that it came through first."""
    frames = [each for each in traceback.extract_tb(error.__traceback__)[1:] if "importlib" not in each.filename]
    place = f" at {os.path.basename(frames[0].filename)}:{frames[0].lineno}" if frames else ""
    return f"{type(error).__name__}{place}: {error}"[:LONGEST_REASON].encode(errors="replace").decode()


def json_form(value: object) -> object:
    if isinstance(value, Decimal) and not value.is_finite():
        raise TypeError("a Decimal must be finite")
    return plain(value)


def own_copy(value: Any) -> Any:
    """In JSON's types and Decimal. Documents share their included objects, and a transform may change its own."""
    if isinstance(value, dict):
        return {name: own_copy(member) for name, member in value.items()}
    if isinstance(value, list):
        return [own_copy(item) for item in value]
    if isinstance(value, bytes | InvalidDate):
        return plain(value)
    return None if value is JSON_NULL else value
