"""What a card can say about its mode."""

import re
from typing import Any

from pydantic import ConfigDict, Field, StrictInt, ValidationError

from admin_policy.errors import BadInput
from admin_policy.inputs import clean_line
from admin_policy.json_api import Shape
from cards.models import Card
from sessions import catalogue
from sessions.agents import AGENTS

MAX_ROLES, MAX_ROUNDS, MAX_PERSONA = 8, 200, 2000
ROLE_NAME = re.compile(r"[a-z0-9][a-z0-9_]{0,29}")
OWN_SEAT = "crabfleet"  # Where Crabfleet itself merges and checks.
LOOP_ROLES, FORGE_ROLES = ("planner", "coder", "reviewer"), ("interviewer", "builder")


class Role(Shape):
    model_config = ConfigDict(extra="forbid")

    name: str = ""
    agent: str = Field(default="", description="Empty is the card's.")
    model: str = ""
    persona: str = ""


class Options(Shape):
    model_config = ConfigDict(extra="forbid")

    attempts: StrictInt | None = Field(default=None, ge=2, le=MAX_ROLES)
    rounds: StrictInt | None = Field(default=None, ge=1, le=MAX_ROUNDS)
    council: bool = Field(default=False, description="A council builds a Forge's app.")
    roles: list[Role] = Field(default=[], max_length=MAX_ROLES)

    def named(self, name: str) -> Role:
        return next((role for role in self.roles if role.name == name), Role(name=name))


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    place, cause = ".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")
    return f"{place}: {cause[:1].lower()}{cause[1:]}".removeprefix(": ")


def clean_options(mode: str, given: Any) -> dict[str, Any]:
    try:
        options = Options.model_validate(given or {})
    except ValidationError as error:
        raise BadInput(f"options: {first_fault(error)}") from None
    for number, role in enumerate(options.roles, 1):
        _clean_role(role, str(number) if mode == Card.Mode.BEST_OF_N else "")
    names, reviewer = [role.name for role in options.roles], options.named("reviewer")
    if len(set(names)) < len(names):
        raise BadInput("each role needs a name of its own")
    if mode == Card.Mode.SOLO and options not in (Options(), Options(roles=[reviewer])):
        raise BadInput("a solo card's only option is the role of reviewer; choose a mode")
    if mode == Card.Mode.SOLO and (reviewer.persona or reviewer.agent not in ("", *AGENTS)):
        raise BadInput(f"a solo card's reviewer is one of {', '.join(AGENTS)}, with no persona")
    if mode == Card.Mode.BEST_OF_N and len(names) > (options.attempts or MAX_ROLES):
        raise BadInput("there are more roles than attempts")
    if mode == Card.Mode.LOOP and set(names) - set(LOOP_ROLES):
        raise BadInput(f"an Autoloop's roles are {', '.join(LOOP_ROLES)}")
    members = set(names) - set(FORGE_ROLES if mode == Card.Mode.FORGE else ())
    if mode == Card.Mode.FORGE and members and not options.council:
        raise BadInput(f"without a council, a Forge's roles are {' and '.join(FORGE_ROLES)}")
    if mode in (Card.Mode.COUNCIL, Card.Mode.FORGE) and len(members) == 1:
        raise BadInput("a council needs at least two members")
    return options.model_dump(exclude_defaults=True)


def _clean_role(role: Role, fixed_name: str) -> None:
    role.name = fixed_name or "_".join(role.name.lower().replace("-", " ").split())
    if not ROLE_NAME.fullmatch(role.name) or role.name == OWN_SEAT:
        raise BadInput(f"a role needs a name of up to 30 letters and digits, other than {OWN_SEAT}")
    role.agent = role.agent.strip() and catalogue.clean_agent(role.agent, for_cards=True)
    role.model = catalogue.clean_model(role.model)
    role.persona = clean_line(role.persona, "persona", MAX_PERSONA)
