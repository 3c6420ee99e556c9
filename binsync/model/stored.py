"""The base of what a lane stores. Every later release must open it: see docs/internals/architecture.md."""

from typing import Self

import orjson
from pydantic import BaseModel, ValidationError

from binsync.errors import BinsyncError

FORMAT = 1


class OftenSet(BaseModel):
    """Its members are set for each commit. Pydantic's own way is far slower, and checks no value either."""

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
        """A checkpoint is encoded for each commit, and pydantic takes twice as long as orjson."""
        try:
            return orjson.dumps(vars(self), vars).decode()
        except orjson.JSONEncodeError:  # It knows no named tuple, nor a number of over 64 bits.
            return self.model_dump_json()
