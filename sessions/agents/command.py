"""Any other program, as an owner has described it in a profile."""

from dataclasses import dataclass

from sessions.agents import narration
from sessions.agents.base import Agent, Turn
from sessions.agents.providers import PROVIDERS
from sessions.wire.places import PLACEHOLDER

SUMMARY_LENGTH = 2000


@dataclass
class CommandAgent(Agent):
    name: str
    interactive_command: str
    unattended_command: str = ""
    provider: str = ""

    def __post_init__(self) -> None:
        self.label = self.command = self.name
        self.providers = [PROVIDERS[self.provider]] if self.provider else []

    def opening(self, command: str, *, with_prompt: bool) -> str:
        return self._with_gateway(self.interactive_command + command.removeprefix(self.name))

    def unattended(self, thread_id: str, images: list[str]) -> list[str]:
        return ["/bin/bash", "-lc", self._with_gateway(self.unattended_command)]

    def resume_command(self, thread_id: str) -> str:
        return self.name

    def read(self, line: bytes, turn: Turn) -> str:
        """It reports no events, so its exit status alone says whether it succeeded."""
        text = line.decode(errors="replace")
        turn.completed = turn.resumable = True
        turn.summary = (turn.summary + text)[-SUMMARY_LENGTH:]
        return narration.detail(text, "0")

    def _with_gateway(self, script: str) -> str:
        exports = (
            f"export {each.url_variable}={each.gateway_url} {each.key_variable}={PLACEHOLDER}\n"
            for each in self.providers
        )
        return "".join(exports) + script
