"""Google's Gemini CLI."""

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
from sessions.agents.packages import GEMINI_CLI, NODE
from sessions.agents.providers import GOOGLE
from sessions.wire.places import GUEST, IMAGES, PLACEHOLDER

MAX_UNSAID = 256 * 1024
SETTINGS: dict[str, Any] = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "general": {
        "enableAutoUpdate": False,
        "enableAutoUpdateNotification": False,
        "sessionRetention": {"enabled": False},  # A follow-up may come at any time.
    },
    "privacy": {"usageStatisticsEnabled": False},
    "ide": {"hasSeenNudge": True},
    "hooks": hook_settings(
        {
            "BeforeAgent": "asked",
            "AfterTool": "working",
            "Notification": "dialog",
            "AfterAgent": "answered",
        }
    ),
}
# After a turn that fails or is interrupted, it ends its record with a line that unsays the whole
# turn, prompt and all. Without that line, a take-over or a follow-up finds the task.
UNATTENDED = rf"""
trap : INT
{GUEST}/bin/gemini --yolo --output-format=stream-json "$@"
status=$?
record=$(ls -t ~/.gemini/tmp/*/chats/*.jsonl 2> /dev/null | head -n 1)
[ -z "$record" ] || sed -i "$(($(wc -l < "$record") - 1)),"'$ {{/^{{"$rewindTo"/d}}' "$record"
exit $status
"""


class GeminiCli(JsonAgent):
    name, label, command = "gemini", "Gemini CLI", "gemini --yolo"
    providers = [GOOGLE]
    package = GEMINI_CLI

    def launcher(self) -> str:
        # Relaunching itself with a larger heap would double the time that it takes to start.
        return (
            f"env GEMINI_API_KEY={PLACEHOLDER} GOOGLE_GEMINI_BASE_URL={GOOGLE.gateway_url} "
            "GEMINI_CLI_TRUST_WORKSPACE=true GEMINI_CLI_NO_RELAUNCH=true "
            f"{NODE} {GEMINI_CLI.inside}/bundle/gemini.js"
        )

    def files(self, setup: Setup) -> dict[str, str]:
        thinking = {"thinkingConfig": {"thinkingLevel": setup.effort.upper()}}
        # Only models from Gemini 3 on have levels of thinking.
        override = {
            "match": {"model": "chat-base-3"},
            "modelConfig": {"generateContentConfig": thinking},
        }
        own = chosen(
            model=chosen(name=setup.model),
            modelConfigs=setup.effort and {"customOverrides": [override]},
            mcpServers=setup.mcp_servers,
            hooks=SETTINGS["hooks"] | caution_hook("BeforeTool", setup),
            tools=setup.lean and {"exclude": ["invoke_agent", "google_web_search", "web_fetch"]},
        )
        return {
            "~/.gemini/settings.json": json.dumps(SETTINGS | own),
            "~/.gemini/GEMINI.md": setup.instructions,
        }

    def opening(self, command: str, *, with_prompt: bool) -> str:
        return f'{command} --prompt-interactive="$1"' if with_prompt else command

    def sign_of_readiness(self, command: str) -> str:
        """An earlier message, redrawn. Loading the conversation wipes out any sent before that."""
        return "\n > " if "--resume" in command else ""

    def unattended(self, thread_id: str, images: list[str]) -> list[str]:
        options = ["--resume", thread_id] if thread_id else []
        options += [f"--include-directories={IMAGES}"] if images else []
        return ["/bin/sh", "-c", UNATTENDED, "gemini", *options]

    def advising(self, model: str) -> list[str]:
        """It has no option that turns sub-agents off. They share its read-only sandbox."""
        return [*self.unattended("", []), *model_option(model)]

    def resume_command(self, thread_id: str) -> str:
        return f"{self.command} --resume {thread_id}" if thread_id else self.command

    def narrate(self, event: dict[str, Any], turn: Turn) -> str:
        match event:
            case {"type": "message", "role": "assistant", "content": str(piece)}:
                turn.resumable, turn.unsaid = True, (turn.unsaid + piece)[:MAX_UNSAID]
                return ""
        said, turn.unsaid = turn.unsaid, ""
        turn.summary = said or turn.summary
        return narration.speech(said) + _narrate_step(event, turn)


def _narrate_step(event: dict[str, Any], turn: Turn) -> str:
    match event:
        case {"type": "init", "session_id": str(thread)}:
            turn.note_thread(thread)
        case {"type": "tool_use", "tool_name": str(name), "parameters": dict(arguments)}:
            turn.resumable = True
            return narration.tool_call(name, arguments)
        case {"type": "tool_result", "status": status}:
            return narration.tool_result(event.get("output"), failed=status != "success")
        case {"type": "error", "message": str(message)}:
            return narration.warning(plain_error(message))
        case {"type": "result", "error": {"message": str(message)}}:
            turn.error = plain_error(message)
        case {"type": "result", "status": "success"}:
            turn.completed = True
    return ""
