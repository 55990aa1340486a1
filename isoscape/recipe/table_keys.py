"""The keys that say how to read a table, shared by every part of a recipe that names one."""

from typing import Annotated, Any

import pydantic
from pydantic import BeforeValidator, Field


def _as_text(value: Any) -> Any:
    """TOML reads 2019 as a number, and a table holds it as text."""
    if isinstance(value, list | tuple):
        return [_as_text(item) for item in value]
    return str(value) if isinstance(value, int | float) else value


OneOrMore = Annotated[
    str | Annotated[tuple[str, ...], Field(min_length=1)], BeforeValidator(_as_text)
]


class TableKeys(pydantic.BaseModel, frozen=True):
    """Which sheets and rows of a table to read, and which columns name and place each row."""

    sheet: OneOrMore | None = None
    encoding: str | None = None
    where: dict[str, OneOrMore] | None = None
    id: str | None = None
    lon: str | None = None
    lat: str | None = None
