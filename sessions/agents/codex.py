"""OpenAI's Codex, from the wheel that OpenAI publishes."""

import json
import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

from sessions.agents import narration
from sessions.agents.base import Turn
from sessions.agents.narration import CYAN, DIM, GREEN, RED, YELLOW, detail, paragraph
from sessions.guest.init import ACTIVITY_PIPE

# Codex asks for no approvals and makes no sandbox of its own: ours is the boundary.
CONFIG = """\
{model_line}
model_provider = "crabfleet"
approval_policy = "never"
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false

[model_providers.crabfleet]
name = "Crabfleet gateway"
base_url = "{gateway}/openai/v1"
env_key = "OPENAI_API_KEY"
wire_api = "responses"

[analytics]
enabled = false  # With no network, waiting for it adds five seconds to every run.

[features]
daemon_auto_start = false  # The daemon copies all of Codex into each home.
plugins = false

[projects."{workspace}"]
trust_level = "trusted"
"""

HOOK = """
[[hooks.{event}]]
hooks = [{{ type = "command", command = "cat > /dev/null; echo {word} > {pipe}" }}]
"""
HOOKS = {
    "UserPromptSubmit": "working",
    "PostToolUse": "working",
    "Interrupt": "idle",
    "PermissionRequest": "needs_input",
    "Stop": "needs_input",
}
THREAD_ID = re.compile(r"[0-9a-f][0-9a-f-]{7,63}")
FILE_VERBS = {"add": "Added", "delete": "Deleted"}


class Codex:
    label = "Codex"
    home = "/opt/codex"
    resume_latest = "codex resume --last"

    def installation(self) -> Path:
        import codex_cli_bin  # Installed on Linux only.

        return Path(codex_cli_bin.bundled_package_dir())

    def search_path(self) -> list[str]:
        return [f"{self.home}/bin", f"{self.home}/codex-path"]

    def environment(self) -> dict[str, str]:
        return {"OPENAI_API_KEY": "placeholder"}

    def system_files(self, *, gateway: str, workspace: str, model: str) -> dict[str, str]:
        model_line = f"model = {json.dumps(model)}" if model else ""
        config = CONFIG.format(model_line=model_line, gateway=gateway, workspace=workspace)
        # Hooks in this file, unlike those in a user's, need no approval.
        hooks = (
            HOOK.format(event=event, word=word, pipe=ACTIVITY_PIPE) for event, word in HOOKS.items()
        )
        return {"codex/config.toml": config + "".join(hooks)}

    def unattended(self, thread_id: str, images: list[str]) -> list[str]:
        resume = ["resume", thread_id] if thread_id else []
        options = [*(f"--image={path}" for path in images), "--json", "--skip-git-repo-check"]
        return [f"{self.home}/bin/codex", "exec", *resume, *options, "-"]

    def interactive(self, thread_id: str) -> list[str]:
        return [f"{self.home}/bin/codex", "resume", thread_id]

    def recall(self, thread_id: str) -> list[str]:
        search = 'grep -h task_complete ~/.codex/sessions/*/*/*/*"$0".jsonl | tail -n 1'
        return ["/bin/sh", "-c", search, thread_id]

    def narrate(self, event: dict[str, Any], turn: Turn) -> str:
        match event:
            case {"type": "thread.started", "thread_id": str(thread)} if THREAD_ID.fullmatch(
                thread
            ):
                turn.thread_id = thread
            case {"type": "item.started", "item": {"type": "command_execution", "command": str(c)}}:
                turn.resumable = True
                return narration.command(_without_shell(c))
            case {"type": "item.completed" | "item.updated" | "item.started", "item": dict(item)}:
                turn.resumable = True
                finished = event["type"] == "item.completed"
                return _narrate_item(item, turn) if finished else _narrate_plan(item)
            case {"type": "error", "message": str(message)}:
                # Retries are reported this way too, so it does not mean that the turn failed.
                return paragraph("!", YELLOW, _plain_error(message), YELLOW)
            case {"payload": {"type": "task_complete", "last_agent_message": str(text)}}:
                turn.summary = text
            case {"type": "turn.completed"}:
                turn.completed = True
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                turn.error = _plain_error(message)
        return ""


def _narrate_item(item: dict[str, Any], turn: Turn) -> str:
    match item:
        case {"type": "agent_message", "text": str(text)}:
            turn.summary = text
            return paragraph("●", GREEN, text)
        case {"type": "reasoning", "text": str(text)}:
            return paragraph("·", DIM, text, DIM)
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
            return paragraph("!", YELLOW, _plain_error(message), YELLOW)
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


def _plain_error(message: str) -> str:
    """Codex passes on a provider's JSON error whole; the sentence inside is enough."""
    with suppress(ValueError):
        match json.loads(message):
            case {"error": {"message": str(sentence)}}:
                return sentence
    return message
