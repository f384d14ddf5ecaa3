"""Calls to a lifecycle adapter, and reading what it answers. None of that is trusted."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import httpx
from django.conf import settings

from admin_policy.encryption import unseal
from admin_policy.errors import Unavailable
from admin_policy.tls import machine_trust
from sessions.models import AdapterWorkspace
from sessions.wire.redaction import redact_adapter_text

SECONDS = 10
MAX_REPLY = 64 * 1024
ID_KEY = re.compile(r"(workspace|lease|provider_?resource)_?id|id", re.IGNORECASE)
MOVED = "the adapter's address has changed since this workspace was made, so nothing was sent"


@dataclass(frozen=True)
class Reply:
    status: int
    """0 if no whole answer came. The call may still have had its effect."""
    body: dict[str, Any]

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300

    @property
    def error_code(self) -> Any:
        error = self.body.get("error")
        return error.get("code") if isinstance(error, dict) else error

    def explanation(self, workspace: AdapterWorkspace) -> str:
        error = self.body.get("error")
        nested = (
            [error.get(key) for key in ("message", "detail", "reason")]
            if isinstance(error, dict)
            else []
        )
        candidates = [
            self.body.get("message"),
            *nested,
            error,
            *map(self.body.get, ("detail", "reason")),
        ]
        text = next((each for each in candidates if isinstance(each, str) and each.strip()), "")
        ids = [workspace.remote_id, workspace.provider_resource_id, *_ids_in(self.body)]
        return redact_adapter_text(text, [settings.ADAPTER.token, attach_url_of(workspace)], ids)


def attach_url_of(workspace: AdapterWorkspace) -> str:
    with suppress(Unavailable):
        return unseal(workspace.sealed_attach_url)
    return ""


def is_same_adapter(workspace: AdapterWorkspace) -> bool:
    """A stranger's 404 must not pass for proof that a workspace has gone."""
    with suppress(Unavailable):
        return bool(settings.ADAPTER.base_url(workspace.session.profile) == workspace.base_url)
    return False


def create(workspace: AdapterWorkspace) -> Reply:
    headers = {"Content-Type": "application/json", "Idempotency-Key": workspace.remote_id}
    return _call(workspace, "POST", "", headers, bytes(workspace.payload), SECONDS)


def ask(workspace: AdapterWorkspace, method: str, path: str = "", seconds: float = 0) -> Reply:
    return _call(workspace, method, f"/{workspace.remote_id}{path}", {}, b"", seconds or SECONDS)


def _call(
    workspace: AdapterWorkspace,
    method: str,
    path: str,
    headers: dict[str, str],
    body: bytes,
    seconds: float,
) -> Reply:
    if not is_same_adapter(workspace):
        return Reply(0, {"message": MOVED})
    headers |= {
        "Authorization": f"Bearer {settings.ADAPTER.token}",
        "Accept": "application/json",
        "Accept-Encoding": "identity",
    }
    url, content, deadline = (
        f"{workspace.base_url}/v1/workspaces{path}",
        b"",
        time.monotonic() + seconds,
    )
    try:
        with httpx.stream(
            method, url, headers=headers, content=body, timeout=seconds, verify=machine_trust()
        ) as response:
            for chunk in response.iter_raw():
                if len(content := content + chunk) > MAX_REPLY:
                    return Reply(
                        0, {"message": f"its answer was larger than {MAX_REPLY // 1024} KiB"}
                    )
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("timed out")
    except httpx.HTTPError as error:
        return Reply(0, {"message": str(error) or type(error).__name__})
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(content), dict):
            return Reply(response.status_code, parsed)
    return Reply(response.status_code, {"message": content.decode(errors="replace")})


def _ids_in(body: dict[str, Any]) -> Iterator[str]:
    waiting: list[Any] = [body]
    while waiting:
        if isinstance(value := waiting.pop(), dict):
            yield from (v for k, v in value.items() if isinstance(v, str) and ID_KEY.fullmatch(k))
            waiting += value.values()
        elif isinstance(value, list):
            waiting += value
