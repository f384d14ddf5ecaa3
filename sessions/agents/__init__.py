"""The coding agents that Crabfleet can run. Imports no Django: keepers load this."""

from sessions.agents.base import Agent
from sessions.agents.codex import Codex

AGENTS: dict[str, Agent] = {"codex": Codex()}


def agent_behind(command: str) -> Agent | None:
    """The agent that a command line starts, if it starts one."""
    return AGENTS.get(command.partition(" ")[0])
