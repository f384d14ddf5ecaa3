"""What a person still lacks for a first running card."""

from dataclasses import dataclass
from functools import cached_property

from admin_policy.models import Credential, Repo, User
from cards.models import Card
from sessions import catalogue
from sessions.agents import AGENTS

KEY_PREFIXES = {"sk-ant-": Credential.Kind.ANTHROPIC, "AIza": Credential.Kind.GEMINI}


def kind_of_key(key: str) -> str:
    """Taken for OpenAI's, another provider's key would be sent to OpenAI."""
    known = (kind for prefix, kind in KEY_PREFIXES.items() if key.startswith(prefix))
    return next(known, Credential.Kind.OPENAI)


@dataclass
class FirstRun:
    user: User

    @cached_property
    def providers(self) -> list[str]:
        return catalogue.providers_of(self.user)

    @cached_property
    def repos(self) -> list[str]:
        return list(Repo.objects.offered().values_list("name", flat=True))

    @cached_property
    def has_card(self) -> bool:
        return Card.objects.visible_to(self.user).exists()

    @cached_property
    def agent(self) -> str:
        """One that could take a card now. Empty if there is none."""
        choices = [catalogue.usual_agent(self.user), *AGENTS]
        ready = (
            name
            for name in choices
            if not catalogue.obstacle_to_running(name, self.user, for_cards=True)
        )
        return next(ready, "")

    @property
    def agent_to_install(self) -> str:
        """Codex comes with Crabfleet, but it has no use for another provider's key."""
        for name, agent in AGENTS.items():
            if all(provider.name in self.providers for provider in agent.providers):
                return name
        return ""
