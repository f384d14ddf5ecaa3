"""Anthropic's Claude Code."""

import json
from typing import Any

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
from sessions.agents.packages import CLAUDE_CODE
from sessions.agents.providers import ANTHROPIC
from sessions.wire.places import GUEST, PLACEHOLDER, WORKSPACE

SETTINGS: dict[str, Any] = {
    "skipDangerousModePermissionPrompt": True,
    "enableAllProjectMcpServers": True,
    "cleanupPeriodDays": 36500,  # A follow-up may come at any time.
    "hooks": hook_settings(
        {
            "UserPromptSubmit": "asked",
            "PostToolUse": "working",
            "PermissionRequest": "dialog",
            "Stop": "answered",
        }
    ),
}
SPAWNING_TOOLS = ["Agent", "Task", "Workflow"]
LEAN = {
    "enableAllProjectMcpServers": False,
    "permissions": {"deny": [*SPAWNING_TOOLS, "WebSearch", "WebFetch"]},
}
FIRST_RUN = {
    **dict.fromkeys(
        ["hasCompletedOnboarding", "hasSeenAutoDefaultNudge", "hasSeenAutoDefaultNotice"], True
    ),
    "projects": {WORKSPACE: {"hasTrustDialogAccepted": True}},
}


class ClaudeCode(JsonAgent):
    name, label, command = "claude", "Claude Code", "claude --dangerously-skip-permissions"
    providers = [ANTHROPIC]
    package = CLAUDE_CODE
    skills_folder = "~/.claude/skills"

    def launcher(self) -> str:
        # It would ask before using a key in ANTHROPIC_API_KEY.
        return (
            f"env -u ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN={PLACEHOLDER} "
            f"ANTHROPIC_BASE_URL={ANTHROPIC.gateway_url} "
            "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL=1 "
            f"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 {CLAUDE_CODE.inside}/claude"
        )

    def files(self, setup: Setup) -> dict[str, str]:
        servers = {
            name: {"type": "http" if "url" in server else "stdio", **server}
            for name, server in setup.mcp_servers.items()
        }
        own = chosen(model=setup.model, effortLevel=setup.effort)
        own["hooks"] = SETTINGS["hooks"] | caution_hook("PreToolUse", setup)
        own |= LEAN if setup.lean else {}
        return {
            "~/.claude.json": json.dumps(FIRST_RUN | {"mcpServers": servers}),
            "~/.claude/settings.json": json.dumps(SETTINGS | own),
            "~/.claude/CLAUDE.md": setup.instructions,
        }

    def unattended(self, thread_id: str, images: list[str]) -> list[str]:
        resume = ["--resume", thread_id] if thread_id else []
        options = ["--output-format=stream-json", "--verbose", "--dangerously-skip-permissions"]
        return [f"{GUEST}/bin/claude", "--print", *options, *resume]

    def advising(self, model: str) -> list[str]:
        alone = f"--disallowedTools={','.join(SPAWNING_TOOLS)}"
        return [*self.unattended("", []), alone, *model_option(model)]

    def resume_command(self, thread_id: str) -> str:
        return f"{self.command} --resume {thread_id}" if thread_id else self.command

    def narrate(self, event: dict[str, Any], turn: Turn) -> str:
        match event:
            case {"type": "system", "subtype": "init", "session_id": str(thread)}:
                turn.note_thread(thread)
            case {"type": "system", "subtype": "api_retry", "error": cause}:
                return narration.warning(f"Trying the model again: {cause}")
            case {"type": "assistant" | "user", "message": {"content": list(blocks)}}:
                turn.resumable = True
                speaks = event["type"] == "assistant" and "error" not in event
                return "".join(_narrate_block(block, turn, speaks) for block in blocks)
            case {"type": "result", "is_error": True}:
                turn.error = plain_error(str(event.get("result") or event.get("errors")))
            case {"type": "result"}:
                turn.completed = True
        return ""


def _narrate_block(block: object, turn: Turn, speaks: bool) -> str:
    match block:
        case {"type": "text", "text": str(text)} if speaks:
            turn.summary = text
            return narration.speech(text)
        case {"type": "thinking", "thinking": str(text)}:
            return narration.thought(text)
        case {"type": "tool_use", "name": str(name), "input": dict(arguments)}:
            return narration.tool_call(name, arguments)
        case {"type": "tool_result", "content": content, **rest}:
            return narration.tool_result(content, failed=bool(rest.get("is_error")))
    return ""
