"""The user's Python functions: loading them, what they get and return, and what their failures mean."""

import importlib
import inspect
import os
import sys
import threading
import traceback
from collections.abc import Callable
from decimal import Decimal
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from binsync.errors import Outage, Retry, RowError, Unfit
from binsync.model.schema import suggestion
from binsync.model.values import JSON_NULL, InvalidDate, plain

Document = dict[str, Any]
LONGEST_REASON = 500
IMPORTING = threading.RLock()  # An import changes settings of the whole process for a while.


class UserFunction(NamedTuple):
    call: Callable[[Any], Any]
    sources: list[bytes]  # Of the module that was named, and of the one that defines the function.


@cache
def load_function(name: str, folder: str) -> UserFunction:
    """`folder` is the config's, which is searched first."""
    module_name, _, function_name = name.partition(":")
    try:
        with IMPORTING:
            module = import_from(folder, module_name)
    except (Exception, SystemExit) as error:
        raise Unfit(
            f"importing `{module_name}` raised {described(error)}; correct it, and put it beside the config or on "
            "PYTHONPATH"
        ) from None
    function = getattr(module, function_name, None)
    if not callable(function) or inspect.iscoroutinefunction(function):
        near = suggestion(function_name, vars(module)) if function is None else "; it must be a plain function"
        raise Unfit(f"{getattr(module, '__file__', None) or module_name} has no function `{function_name}`{near}")
    homes = {Path(getattr(home, "__file__", None) or "") for home in (module, inspect.getmodule(function))}
    return UserFunction(function, sorted(home.read_bytes() for home in homes if home.is_file()))


def import_from(folder: str, name: str) -> ModuleType:
    if folder not in sys.path:
        sys.path.insert(0, folder)
    # Python takes cached bytecode for current if the size and the second match. The digest would then be of other code.
    was_off, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        return importlib.import_module(name)
    finally:
        sys.dont_write_bytecode = was_off


def failure(what: str, error: BaseException) -> Outage | RowError:
    """An outage is logged, so it leaves out the message, which may hold a row's value or a secret."""
    if isinstance(error, Retry):
        return Outage(f"{what} raised Retry{place_of(error)}")
    return RowError(f"{what} raised {described(error)}")


def described(error: BaseException) -> str:
    return f"{type(error).__name__}{place_of(error)}: {error}"[:LONGEST_REASON].encode(errors="replace").decode()


def place_of(error: BaseException) -> str:
    """The line of the user's that it came through first."""
    frames = [each for each in traceback.extract_tb(error.__traceback__)[1:] if is_users(each.filename)]
    return f" at {os.path.basename(frames[0].filename)}:{frames[0].lineno}" if frames else ""


def is_users(file: str) -> bool:
    return file != __file__ and "importlib" not in file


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
