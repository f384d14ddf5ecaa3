"""Which agents there are, and whether a person could run one now."""

import re

from django.conf import settings

from admin_policy.errors import BadInput
from admin_policy.inputs import clean_choice, clean_line
from admin_policy.models import Credential, User
from sessions.agents import AGENTS, DEFAULT_AGENT
from sessions.agents.base import Agent
from sessions.agents.command import CommandAgent
from sessions.agents.providers import OPENAI, PROVIDERS, no_key_message
from sessions.host.furnishings import not_installed
from sessions.host.paths import HostFiles
from sessions.models import AgentProfile, ChatGptPlan, Session

PROFILE_FIELDS = ("name", "interactive_command", "unattended_command", "provider")


def agents(*, for_cards: bool = False) -> dict[str, Agent]:
    profiles = AgentProfile.objects.exclude(**{"unattended_command": ""} if for_cards else {})
    return AGENTS | {
        each["name"]: CommandAgent(**each) for each in profiles.values(*PROFILE_FIELDS)
    }


def clean_agent(name: str | None, *, for_cards: bool = False) -> str:
    return clean_choice(name, "agent", list(agents(for_cards=for_cards)), DEFAULT_AGENT)


def clean_model(name: str | None) -> str:
    model = clean_line(name, "model", 120)
    if model and not re.fullmatch(r"\w[\w.:/@\[\]+-]*", model):
        raise BadInput("model must be a model's id, with no spaces")
    return model


def is_installed(agent: Agent) -> bool:
    return agent.package is None or agent.package.is_in(HostFiles(settings.DATA_DIR).agents)


def providers_of(user: User, *, with_plan: bool = True) -> list[str]:
    """Those for which the gateway has a key of theirs or the team's."""
    has_plan = with_plan and ChatGptPlan.objects.filter(owner=user).exists()
    return [
        name
        for name, provider in PROVIDERS.items()
        if Credential.is_set(Credential.Kind(provider.key_variable), user)
        or (has_plan and provider is OPENAI)
    ]


def obstacle_to_running(name: str, user: User, *, for_cards: bool = False) -> str:
    agent = agents(for_cards=for_cards).get(name)
    if agent is None:
        return f"The agent {name} is no longer offered here. Choose another."
    if not is_installed(agent):
        return not_installed(agent)
    needed = {provider.name for provider in agent.providers}
    if needed and not needed & set(providers_of(user, with_plan=name == DEFAULT_AGENT)):
        return no_key_message(agent.providers)
    return ""


def usual_agent(user: User) -> str:
    """The one that they used last, or else the first that they could. Empty if there is none."""
    last = Session.objects.filter(owner=user).order_by("-pk").values_list("agent", flat=True)[:1]
    return next((name for name in [*last, *AGENTS] if not obstacle_to_running(name, user)), "")


def choices(*, for_cards: bool = False) -> list[tuple[str, str]]:
    return [
        (name, agent.label if is_installed(agent) else f"{agent.label} (not installed)")
        for name, agent in agents(for_cards=for_cards).items()
    ]
