"""The base of what a lane stores. Every later release must open it: see docs/internals/architecture.md."""

from typing import Self

import orjson
from pydantic import BaseModel, ValidationError

from binsync.errors import BinsyncError

FORMAT = 1


class OftenSet(BaseModel):
    """Its members are set for each commit. Pydantic's own way takes ten times as long, and checks nothing more."""

    __setattr__ = object.__setattr__


class Stored(BaseModel):
    format: int = FORMAT

    @classmethod
    def decode(cls, text: bytes | str) -> Self:
        try:
            written_as = orjson.loads(text)["format"]
            if written_as > FORMAT:
                raise BinsyncError(f"the stored state has format {written_as}, from a newer binsync; upgrade this one")
            return cls.model_validate_json(text)
        except (ValidationError, orjson.JSONDecodeError, KeyError, TypeError):
            raise BinsyncError(
                "the state that binsync stored in this sink is damaged; delete it (docs/reference/lanes.md says "
                "where it is) and run `binsync resync --adopt`"
            ) from None

    def encode(self) -> str:
        return self.model_dump_json()
