from typing import Any

from pydantic import Field, StrictFloat, StrictInt

from admin_policy.json_api import Shape


class CardIn(Shape):
    prompt: str | None = None
    repo: str | None = None
    title: str | None = None
    branch: str | None = Field(default=None, description="Where to start. The repo's default.")
    source: str | None = None
    runtime: str | None = None
    policy: str | None = None
    agent: str | None = None
    model: str | None = None
    mode: str | None = Field(default=None, description="solo, best_of_n, council, loop or forge.")
    options: Any = Field(default=None, description="`attempts`, `rounds`, `council` and `roles`.")
    profile: str | None = Field(default=None, description="standard, lean or cautious.")
    schedule: Any = None
    depends_on: list[str] | None = None
    review_first: bool | None = None
    budget: StrictFloat | StrictInt | None = Field(default=None, description="US dollars.")


class NewCardIn(CardIn):
    workflow: str | None = Field(default=None, description="The prompt is then its arguments.")
    number: StrictInt | None = Field(
        default=None, gt=0, lt=2**31, description="An issue or PR to start from."
    )


class CommentIn(Shape):
    path: str = ""
    line: StrictInt = 0
    removed: bool = False
    quote: str = ""
    body: str | None = None


class CardActionIn(Shape):
    action: str = ""
    message: str | None = Field(default=None, description="For actions that carry words.")
    lane: str | None = Field(default=None, description="For `move`.")
    commit: str | None = Field(default=None, description="For `approve`: the commit you reviewed.")
    choice: StrictInt | None = Field(
        default=None, ge=0, lt=2**31, description="For `pick`, `answer` and `promote`."
    )
    workflow: str | None = Field(default=None, description="For `run_workflow`.")
