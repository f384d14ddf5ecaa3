"""Counting tokens where every reply passes. Nothing in a sandbox can change the count."""

import json
import time
import uuid
from contextlib import suppress

from sessions.wire.orders import Spending

MAX_EVENT = 32 * 1024 * 1024


class UsageReader:
    """Finds the usage in a reply of the Responses API, streamed or whole."""

    def __init__(self, content_type: str) -> None:
        self._streamed = "json" not in content_type
        self._unread = bytearray()

    def feed(self, chunk: bytes) -> list[Spending]:
        if len(self._unread) < MAX_EVENT:
            self._unread += chunk
        if not self._streamed or b"\n" not in chunk:
            return []
        *lines, self._unread = self._unread.split(b"\n")
        return [each for line in lines for each in _spending_in(line.removeprefix(b"data:"))]

    def finish(self) -> list[Spending]:
        return _spending_in(self._unread.removeprefix(b"data:"))


def _spending_in(text: bytearray) -> list[Spending]:
    if b'"input_tokens"' not in text:
        return []
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        event = json.loads(text)
        response = event.get("response", event)
        usage = response["usage"]
        spending = Spending(
            id=uuid.uuid4(),
            time=time.time(),
            model=str(response.get("model") or "")[:120],
            input_tokens=usage["input_tokens"],
            cached_tokens=(usage.get("input_tokens_details") or {}).get("cached_tokens") or 0,
            output_tokens=usage.get("output_tokens") or 0,
        )
        return [spending]
    return []


def model_asked_for(request: bytes) -> str:
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        return str(json.loads(request)["model"])[:120]
    return ""
