"""A person's instructions and reasoning effort, which each of their agents is given."""

from admin_policy.errors import BadInput
from admin_policy.inputs import clean_choice, clean_prompt
from admin_policy.models import User
from sessions.models import AgentPreferences

MAX_INSTRUCTIONS = 32_000  # Codex reads no more.


def save_preferences(instructions: str | None, effort: str | None, *, actor: User) -> None:
    instructions = clean_prompt(instructions, "instructions")
    if len(instructions.encode()) > MAX_INSTRUCTIONS:
        raise BadInput(f"instructions are longer than the limit of {MAX_INSTRUCTIONS:,} bytes")
    effort = clean_choice(effort, "effort", ["", *AgentPreferences.Effort.values])
    chosen = {"instructions": instructions, "effort": effort}
    AgentPreferences.objects.update_or_create(owner=actor, defaults=chosen)
