"""OpenAI's Codex, from the wheel that OpenAI publishes."""

import shlex
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import tomli_w

from sessions.agents import narration
from sessions.agents.base import (
    JsonAgent,
    Setup,
    Turn,
    caution_hook,
    chosen,
    hook_settings,
    model_option,
    plain_error,
)
from sessions.agents.narration import CYAN, RED, detail, paragraph
from sessions.agents.providers import OPENAI
from sessions.wire.places import LIBRARIES, WORKSPACE

# Not a mount of its own, which an upgrade would empty under a running sandbox.
INSTALLATION = f"{LIBRARIES}/codex_cli_bin"
# Codex asks for no approvals and makes no sandbox of its own: ours is the boundary.
CONFIG: dict[str, Any] = {
    "model_provider": "crabfleet",
    "approval_policy": "never",
    "sandbox_mode": "danger-full-access",
    "check_for_update_on_startup": False,
    "model_providers": {
        "crabfleet": {
            "name": "Crabfleet gateway",
            "base_url": OPENAI.gateway_url,
            "env_key": OPENAI.key_variable,
            "wire_api": "responses",
        }
    },
    # With no network, waiting for it adds five seconds to every run.
    "analytics": {"enabled": False},
    # The daemon copies all of Codex into each home.
    "features": {"daemon_auto_start": False, "plugins": False},
    "projects": {WORKSPACE: {"trust_level": "trusted"}},
    # Hooks in the system's file, unlike those in a user's, need no approval.
    "hooks": hook_settings(
        {
            "UserPromptSubmit": "asked",
            "PostToolUse": "working",
            "Interrupt": "idle",
            "PermissionRequest": "dialog",
            "Stop": "answered",
        }
    ),
}
LEAN = {"web_search": "disabled", "agents": {"enabled": False}}
FILE_VERBS = {"add": "Added", "delete": "Deleted"}


@cache  # A keeper still needs the answer while an upgrade has the package removed.
def bundled_codex() -> Path:
    import codex_cli_bin  # Installed on Linux only.

    return Path(codex_cli_bin.bundled_package_dir())


class Codex(JsonAgent):
    name, label, command = "codex", "Codex", "codex --yolo"
    providers = [OPENAI]

    def files(self, setup: Setup) -> dict[str, str]:
        own = chosen(
            model=setup.model, model_reasoning_effort=setup.effort, mcp_servers=setup.mcp_servers
        )
        own["hooks"] = CONFIG["hooks"] | caution_hook("PreToolUse", setup)
        if setup.lean:
            own |= LEAN | {"features": CONFIG["features"] | {"multi_agent": False}}
        return {
            "/etc/codex/config.toml": tomli_w.dumps(CONFIG | own),
            "~/.codex/AGENTS.md": setup.instructions,
        }

    def unattended(self, thread_id: str, images: list[str]) -> list[str]:
        resume = ["resume", thread_id] if thread_id else []
        options = [*(f"--image={path}" for path in images), "--json", "--skip-git-repo-check"]
        return [f"{INSTALLATION}/bin/codex", "exec", *resume, *options, "-"]

    def advising(self, model: str) -> list[str]:
        *command, stdin = self.unattended("", [])
        alone = ["--disable=multi_agent", "--config=agents.enabled=false"]
        return [*command, *alone, *model_option(model), stdin]

    def resume_command(self, thread_id: str) -> str:
        return f"codex resume {thread_id or '--last'}"

    def with_images(self, prompt: str, images: list[str]) -> str:
        return prompt

    def narrate(self, event: dict[str, Any], turn: Turn) -> str:
        match event:
            case {"type": "thread.started", "thread_id": str(thread)}:
                turn.note_thread(thread)
            case {"type": "item.started", "item": {"type": "command_execution", "command": str(c)}}:
                turn.resumable = True
                return narration.command(_without_shell(c))
            case {"type": "item.completed" | "item.updated" | "item.started", "item": dict(item)}:
                turn.resumable = True
                finished = event["type"] == "item.completed"
                return _narrate_item(item, turn) if finished else _narrate_plan(item)
            case {"type": "error", "message": str(message)}:
                # Retries are reported this way too, so it does not mean that the turn failed.
                return narration.warning(plain_error(message))
            case {"type": "turn.completed"}:
                turn.completed = True
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                turn.error = plain_error(message)
        return ""


def _narrate_item(item: dict[str, Any], turn: Turn) -> str:
    match item:
        case {"type": "agent_message", "text": str(text)}:
            turn.summary = text
            return narration.speech(text)
        case {"type": "reasoning", "text": str(text)}:
            return narration.thought(text)
        case {"type": "command_execution", "aggregated_output": str(output)}:
            status = item.get("exit_code")
            return detail(output) + (detail(f"exit status {status}", RED) if status else "")
        case {"type": "file_change", "changes": list(changes)}:
            lines = [
                f"{FILE_VERBS.get(str(change.get('kind')), 'Edited')} {change.get('path')}"
                for change in changes
                if isinstance(change, dict)
            ]
            failed = detail("the edit failed", RED) if item.get("status") == "failed" else ""
            return paragraph("±", CYAN, "\n".join(lines).replace(" /workspace/", " ")) + failed
        case {"type": "web_search", "query": str(query)}:
            return paragraph("?", CYAN, f"Searched the web for {query}")
        case {"type": "mcp_tool_call", "server": str(server), "tool": str(tool)}:
            return paragraph("→", CYAN, f"Called {server}.{tool}")
        case {"type": "error", "message": str(message)}:
            return narration.warning(plain_error(message))
    return ""


def _narrate_plan(item: dict[str, Any]) -> str:
    match item:
        case {"type": "todo_list", "items": list(steps)}:
            lines = [
                f"[{'x' if step.get('completed') else ' '}] {step.get('text')}"
                for step in steps
                if isinstance(step, dict)
            ]
            return paragraph("≡", CYAN, "Plan") + detail("\n".join(lines), "0")
    return ""


def _without_shell(command: str) -> str:
    """Codex reports `bash -lc 'make test'` where a person would write `make test`."""
    with suppress(ValueError):
        match shlex.split(command):
            case [_, "-lc" | "-c", script]:
                return script
    return command
