"""Counting tokens where every reply passes. Nothing in a sandbox can change the count."""

import json
import time
import uuid
from contextlib import suppress
from typing import Any

from sessions.wire.reports import Spending

MAX_EVENT = 32 * 1024 * 1024


class UsageReader:
    """Finds the usage in one reply of any provider's, streamed or whole."""

    def __init__(self, content_type: str) -> None:
        self._streamed = "json" not in content_type
        self._unread = bytearray()
        self._model = ""
        self._usage: dict[str, Any] = {}
        self.is_final = False
        """The agent now has all that it waits for, and may leave."""

    def feed(self, chunk: bytes) -> None:
        if len(self._unread) < MAX_EVENT:
            self._unread += chunk
        if self._streamed and b"\n" in chunk:
            *lines, self._unread = self._unread.split(b"\n")
            for line in lines:
                self._read(line.removeprefix(b"data:"))

    def take(self) -> Spending | None:
        """What has been counted so far, once."""
        self._read(self._unread.removeprefix(b"data:"))
        usage, self._usage, self._unread = self._usage, {}, bytearray()
        with suppress(ValueError, TypeError, AttributeError):
            if usage:
                return Spending(
                    id=uuid.uuid4(), time=time.time(), model=self._model, **_tokens(usage)
                )
        return None

    def _read(self, text: bytearray) -> None:
        if b'"usage' not in text:
            return
        with suppress(ValueError, TypeError, AttributeError, RecursionError):
            parsed = json.loads(text)
            for event in parsed if isinstance(parsed, list) else [parsed]:
                reply = event.get("response") or event.get("message") or event
                usage = reply.get("usage") or reply.get("usageMetadata") or {}
                # Counts are running totals, and a later event may repeat only some of them.
                self._usage |= {name: count for name, count in usage.items() if count}
                name = reply.get("model") or reply.get("modelVersion")
                self._model = str(name or self._model)[:120]
                ends = event.get("type") in ("response.completed", "message_delta")
                self.is_final |= ends and bool(usage)


def _tokens(usage: dict[str, Any]) -> dict[str, Any]:
    def total(*names: str) -> Any:
        return sum(usage.get(name, 0) for name in names)

    details = usage.get("input_tokens_details") or usage.get("prompt_tokens_details") or {}
    # Anthropic counts cached tokens apart from the input; the others count them within it.
    apart = ("cache_read_input_tokens", "cache_creation_input_tokens")
    return {
        "input_tokens": total("input_tokens", "prompt_tokens", "promptTokenCount", *apart),
        "cached_tokens": total(apart[0], "cachedContentTokenCount")
        + (details.get("cached_tokens") or 0),
        "cache_write_tokens": total(apart[1]),
        "output_tokens": total(
            "output_tokens", "completion_tokens", "candidatesTokenCount", "thoughtsTokenCount"
        ),
    }
