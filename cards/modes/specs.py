"""A Forge's interview, and the spec that it builds."""

from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from admin_policy.json_api import Shape

Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=4000)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]


class Part(Shape):
    name: Name
    description: Text = ""


class Step(Part):
    needs: list[Name] = Field(default=[], max_length=50)


class Spec(Shape):
    """A draft may be incomplete."""

    title: Text = ""
    description: Text = ""
    inputs: list[Part] = Field(default=[], max_length=50)
    outputs: list[Part] = Field(default=[], max_length=50)
    steps: list[Step] = Field(default=[], max_length=50)
    runtime: Text = ""
    ui: Text = ""

    def gap(self) -> str:
        """Why it cannot be built yet, if it cannot."""
        for name in ("title", "description", "inputs", "outputs", "steps"):
            if not getattr(self, name):
                return f"the spec has no {name}"
        known = {part.name for part in self.inputs}
        for step in self.steps:
            if unknown := [name for name in step.needs if name not in known]:
                return f"{step.name} needs {unknown[0]}, which is no input and no earlier step"
            known.add(step.name)
        return ""


class Question(Shape):
    text: Text = Field(min_length=1)
    options: list[Name] = Field(min_length=2, max_length=6)
    recommended: int = Field(ge=1, description="The number of an option, from 1.")
    reason: Text = ""

    @model_validator(mode="after")
    def recommends_an_option(self) -> Self:
        if self.recommended > len(self.options):
            raise ValueError("recommended must be the number of one of the options")
        return self


class InterviewReply(Shape):
    spec: Spec = Spec()
    question: Question | None = None

    def applied_to(self, draft: Spec) -> Spec:
        return draft.model_copy(
            update={name: getattr(self.spec, name) for name in self.spec.model_fields_set}
        )
