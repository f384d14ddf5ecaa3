"""Keeping replies to a size that suits a model's context."""

from typing import Annotated

from pydantic import Field

from crabfleet.client import Json

PAGE = 30_000

Limit = Annotated[int, Field(ge=1, le=500)]
Seconds = Annotated[float, Field(ge=0, le=600, description="How long to wait at most.")]


def picked(item: Json, names: str) -> Json:
    return {name: item[name] for name in names.split() if item.get(name) not in (None, "", [])}


def page(text: str, offset: int) -> Json:
    """A negative offset counts from the end."""
    start = slice(offset, None).indices(len(text))[0]
    end = min(start + PAGE, len(text))
    more = {"nextOffset": end} if end < len(text) else {}
    return {"text": text[start:end], "offset": start, "length": len(text), **more}
