"""The coding agents that Crabfleet can run. Imports no Django: keepers load this."""

from sessions.agents.base import Agent
from sessions.agents.claude import ClaudeCode
from sessions.agents.codex import Codex
from sessions.agents.gemini import GeminiCli
from sessions.agents.pi import Pi

AGENTS: dict[str, Agent] = {
    agent.name: agent for agent in (Codex(), ClaudeCode(), Pi(), GeminiCli())
}
DEFAULT_AGENT = "codex"


def program_of(command: str) -> str:
    return command.partition(" ")[0]
