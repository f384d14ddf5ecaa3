"""Limits and choices are checked by the actions, which the API uses too."""

from functools import partial
from typing import Any

from django import forms

from admin_policy.pages import RepoField
from cards.models import Card, RepoTemplates
from cards.modes.options import MAX_ROLES, Options
from cards.workflows import library
from sessions import catalogue
from sessions.agents import AGENTS

POLICIES = [("", "As the repo's CRABBOX.md says"), *Card.Policy.choices]
# The repo is chosen on the same form, and only one on GitHub has pull requests.
POLICIES_FOR_ANY_REPO = dict(POLICIES) | {
    Card.Policy.OPEN_PR: "Push when I approve (a PR on GitHub)"
}
UNITS = {86_400_000: "days", 3_600_000: "hours", 60_000: "minutes"}
OPTIONS = {
    "attempts": [Card.Mode.BEST_OF_N],
    "rounds": [Card.Mode.COUNCIL, Card.Mode.LOOP, Card.Mode.FORGE],
    "council": [Card.Mode.FORGE],
}
SHOWN_AS_STORED = (
    *("prompt", "title", "branch", "agent", "model"),
    *("mode", "profile", "budget", "review_first"),
)
ROLE_FIELDS = ("name", "agent", "model", "persona")
ROLE_ROWS = 4
REVIEWERS = [("", "The same agent"), *((name, each.label) for name, each in AGENTS.items())]


def _text(label: str, placeholder: str, **attrs: object) -> forms.CharField:
    widget = forms.TextInput(attrs={"placeholder": placeholder, **attrs})
    return forms.CharField(label=label, required=False, widget=widget)


def _number(label: str, placeholder: str) -> forms.IntegerField:
    widget = forms.NumberInput(attrs={"placeholder": placeholder})
    return forms.IntegerField(label=label, required=False, widget=widget)


def _workflows() -> list[tuple[str, Any]]:
    def named(templates: dict[str, library.Template]) -> list[tuple[str, str]]:
        return [
            (name, f"{name}: {each.problem or each.description}".rstrip(": "))
            for name, each in templates.items()
        ]

    owners = RepoTemplates.objects.filter(repo__enabled=True).exclude(files={})
    own = [(f"In {each.repo}", named(library.own_templates(each.repo))) for each in owners]
    return [("", "None"), *named(library.built_in()), *own]


class CardForm(forms.Form):
    prompt = forms.CharField(
        label="What should the agent do?",
        required=False,
        widget=forms.Textarea(attrs={"rows": 8, "autofocus": True}),
    )
    repo = RepoField(required=False)
    mode = forms.ChoiceField(choices=Card.Mode.choices, required=False)
    workflow = forms.ChoiceField(choices=_workflows, required=False)
    profile = forms.ChoiceField(choices=Card.Profile.choices, required=False)
    attempts = _number("Attempts", "3")
    rounds = _number("Most rounds or iterations", "The mode's default")
    council = forms.BooleanField(label="Have a council build it", required=False)
    policy = forms.ChoiceField(label="Delivery", choices=POLICIES_FOR_ANY_REPO, required=False)
    agent = forms.ChoiceField(choices=partial(catalogue.choices, for_cards=True), required=False)
    model = _text("Model", "The agent's default")
    branch = _text("Start from branch", "The default branch")
    title = _text("Title", "The prompt's first line")
    depends_on = _text("Start after", "CY-101, CY-102")
    budget = _text("Budget, US dollars", "The team's default", inputmode="decimal")
    every = _number("Repeat every", "Never")
    unit = forms.TypedChoiceField(choices=list(UNITS.items()), coerce=int, required=False)
    reviewer = forms.ChoiceField(label="Reviewer", choices=REVIEWERS, required=False)
    reviewer_model = _text("Reviewer's model", "The usual one")
    review_first = forms.BooleanField(label="Have a second agent review it first", required=False)

    @staticmethod
    def initial_for(card: Card) -> dict[str, Any]:
        every, reviewer = card.every_ms or 0, Options.model_validate(card.options).named("reviewer")
        unit = next((each for each in UNITS if every % each == 0), min(UNITS))
        return {
            **forms.model_to_dict(card, SHOWN_AS_STORED),
            **(card.options if card.mode != Card.Mode.SOLO else {}),
            "reviewer": reviewer.agent,
            "reviewer_model": reviewer.model,
            "repo": card.repo.name,
            "policy": "" if card.policy_is_default else card.policy,
            "depends_on": ", ".join(each.key for each in card.depends_on.only("id")),
            "every": every // unit or None,
            "unit": unit,
        }

    def roles(self) -> list[dict[str, str]]:
        if not self.is_bound:
            return list(self.initial.get("roles", []))
        rows = [
            {name: self.data.get(f"role_{number}_{name}", "").strip() for name in ROLE_FIELDS}
            for number in range(MAX_ROLES)
        ]
        return [row for row in rows if any(row.values())]

    def role_rows(self) -> list[dict[str, str]]:
        roles = self.roles()
        return [*roles, *[{}] * ROLE_ROWS][: min(max(ROLE_ROWS, len(roles) + 1), MAX_ROLES)]

    def card_fields(self) -> dict[str, Any]:
        """Only what the person changed, so that a schedule set through the API stays as it is."""
        data = dict(self.cleaned_data)
        every, unit = data.pop("every"), data.pop("unit") or max(UNITS)
        data["depends_on"] = data["depends_on"].replace(",", " ").split()
        mode, is_new = data["mode"], "prompt" not in self.initial
        given = {name: data.pop(name) for name in OPTIONS}
        options = {name: value for name, value in given.items() if mode in OPTIONS[name]}
        reviewer = {"agent": data.pop("reviewer"), "model": data.pop("reviewer_model")}
        if mode == Card.Mode.FORGE and is_new:
            data["repo"] = None
        fields = {
            name: value for name, value in data.items() if name in self.changed_data or is_new
        }
        if mode not in ("", Card.Mode.SOLO):
            fields["options"] = options | {"roles": self.roles()}
        elif {"reviewer", "reviewer_model"} & set(self.changed_data):
            fields["options"] = {"roles": [{"name": "reviewer", **reviewer}]}
        if {"every", "unit"} & set(self.changed_data):
            fields["schedule"] = (
                None if every is None else {"kind": "interval", "everyMs": every * unit}
            )
        return fields


class ImportForm(forms.Form):
    repo = RepoField()
    label = forms.CharField(widget=forms.TextInput(attrs={"autofocus": True}))
    policy = forms.ChoiceField(label="Delivery", choices=POLICIES, required=False)


class CommentForm(forms.Form):
    path = forms.CharField(strip=False)
    line = forms.IntegerField()
    removed = forms.BooleanField(required=False)
    quote = forms.CharField(required=False)
    body = forms.CharField(required=False)
