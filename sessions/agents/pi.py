"""Pi, which works with any of the providers."""

import json
from typing import Any

from sessions.agents import narration
from sessions.agents.base import CAUTION, JsonAgent, Setup, Turn, chosen, plain_error
from sessions.agents.packages import NODE, PI
from sessions.agents.providers import ANTHROPIC, GOOGLE, OPENAI
from sessions.wire.places import GUEST, PLACEHOLDER, REPORT

BASE_URLS = {
    ANTHROPIC.name: ANTHROPIC.gateway_url,
    OPENAI.name: OPENAI.gateway_url,
    GOOGLE.name: f"{GOOGLE.gateway_url}/v1beta",
}
# Named in its settings, a model that it does not know would be replaced without a word.
MODEL = '${CRABFLEET_MODEL:+--model "$CRABFLEET_MODEL"}'
# Pi has extensions where the others have hooks.
EXTENSION = """\
import { spawnSync } from "node:child_process";

export default function (pi) {
  let said = "";
  const report = (word, context, facts = {}) => {
    const input = JSON.stringify({ session_id: context.sessionManager.getSessionId(), ...facts });
    spawnSync("REPORT", [word], { input });
  };
  pi.on("before_agent_start", ({ prompt }, context) => report("asked", context, { prompt }));
  pi.on("ui_prompt_start", (_, context) => report("dialog", context));
  pi.on("ui_prompt_end", (_, context) => report("working", context));
  pi.on("message_end", ({ message }) => {
    if (message.role === "assistant") said = message.content.map(({ text }) => text).join("");
  });
  pi.on("agent_settled", ({ aborted }, context) =>
    report(aborted ? "idle" : "answered", context, { last_assistant_message: said }),
  );
}
""".replace("REPORT", REPORT)
CAUTION_EXTENSION = """\
import { spawnSync } from "node:child_process";

const [program, ...rest] = CAUTION;

export default function (pi) {
  pi.on("tool_call", (call) => {
    const input = JSON.stringify({ tool_name: call.toolName, tool_input: call.input });
    const { status, stderr } = spawnSync(program, rest, { input });
    if (status !== 0) return { block: true, reason: String(stderr) };
  });
}
""".replace("CAUTION", json.dumps(CAUTION))


class Pi(JsonAgent):
    name, label, command = "pi", "Pi", "pi"
    providers = [ANTHROPIC, OPENAI, GOOGLE]
    package = PI

    def launcher(self) -> str:
        # Seeing the placeholder, it would offer OpenAI's models whether or not there is a key.
        return f"env -u OPENAI_API_KEY PI_OFFLINE=1 {NODE} {PI.inside}/dist/bundle/cli.js"

    def files(self, setup: Setup) -> dict[str, str]:
        providers = {
            name: {"baseUrl": BASE_URLS[name], "apiKey": PLACEHOLDER} for name in setup.providers
        }
        settings = {"defaultProjectTrust": "always", "quietStartup": True} | chosen(
            defaultThinkingLevel=setup.effort
        )
        return {
            "~/.pi/agent/models.json": json.dumps({"providers": providers}),
            "~/.pi/agent/settings.json": json.dumps(settings),
            "~/.pi/agent/mcp.json": json.dumps({"mcpServers": setup.mcp_servers}),
            "~/.pi/agent/extensions/crabfleet.js": EXTENSION,
            "~/.pi/agent/extensions/caution.js": CAUTION_EXTENSION if setup.cautious else "",
            "~/.pi/agent/AGENTS.md": setup.instructions,
        }

    def unattended(self, thread_id: str, images: list[str]) -> list[str]:
        resume = ["--session-id", thread_id] if thread_id else []
        return ["/bin/sh", "-c", f'exec {GUEST}/bin/pi {MODEL} --mode json "$@"', "pi", *resume]

    def opening(self, command: str, *, with_prompt: bool) -> str:
        return super().opening(command.replace("pi", f"pi {MODEL}", 1), with_prompt=with_prompt)

    def resume_command(self, thread_id: str) -> str:
        return f"pi --session-id {thread_id}" if thread_id else self.command

    def narrate(self, event: dict[str, Any], turn: Turn) -> str:
        match event:
            case {"type": "session", "id": str(thread)}:
                turn.note_thread(thread)
            case {"type": "message_end", "message": {"role": "assistant", **message}}:
                turn.resumable = True
                # It exits with 0 after a failure, and may yet succeed when it tries again.
                turn.error = plain_error(str(message.get("errorMessage") or ""))
                text = narration.text_of(message.get("content"))
                turn.summary = text or turn.summary
                return narration.speech(text)
            case {"type": "auto_retry_start", "errorMessage": str(cause)}:
                return narration.warning(plain_error(cause))
            case {"type": "tool_execution_start", "toolName": str(name), "args": dict(arguments)}:
                return narration.tool_call(name, arguments)
            case {"type": "tool_execution_end", "result": {"content": content}}:
                return narration.tool_result(content, failed=bool(event.get("isError")))
            case {"type": "agent_settled"}:
                turn.completed = True
        return ""
