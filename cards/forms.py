"""Limits and choices are checked by the actions, which the API uses too."""

from functools import partial
from typing import Any

from django import forms

from admin_policy.pages import RepoField
from cards.models import Card
from sessions import catalogue

POLICIES = [("", "As the repo's CRABBOX.md says"), *Card.Policy.choices]
UNITS = {86_400_000: "days", 3_600_000: "hours", 60_000: "minutes"}


def _text(label: str, placeholder: str, **attrs: object) -> forms.CharField:
    widget = forms.TextInput(attrs={"placeholder": placeholder, **attrs})
    return forms.CharField(label=label, required=False, widget=widget)


class CardForm(forms.Form):
    prompt = forms.CharField(
        label="What should the agent do?",
        widget=forms.Textarea(attrs={"rows": 8, "autofocus": True}),
    )
    repo = RepoField()
    policy = forms.ChoiceField(label="Delivery", choices=POLICIES, required=False)
    agent = forms.ChoiceField(choices=partial(catalogue.choices, for_cards=True), required=False)
    model = _text("Model", "The agent's default")
    branch = _text("Start from branch", "The default branch")
    title = _text("Title", "The prompt's first line")
    depends_on = _text("Start after", "CY-101, CY-102")
    budget = _text("Budget, US dollars", "The team's default", inputmode="decimal")
    every = forms.IntegerField(
        label="Repeat every",
        required=False,
        widget=forms.NumberInput(attrs={"placeholder": "Never"}),
    )
    unit = forms.TypedChoiceField(choices=list(UNITS.items()), coerce=int, required=False)
    review_first = forms.BooleanField(label="Have a second agent review it first", required=False)

    @staticmethod
    def initial_for(card: Card) -> dict[str, Any]:
        every = card.every_ms or 0
        unit = next((each for each in UNITS if every % each == 0), min(UNITS))
        return {
            **{
                name: getattr(card, name)
                for name in (
                    "prompt",
                    "branch",
                    "title",
                    "agent",
                    "model",
                    "budget",
                    "review_first",
                )
            },
            "repo": card.repo.name,
            "policy": "" if card.policy_is_default else card.policy,
            "depends_on": ", ".join(each.key for each in card.depends_on.only("id")),
            "every": every // unit or None,
            "unit": unit,
        }

    def card_fields(self) -> dict[str, Any]:
        """Only what the person changed, so that a schedule set through the API stays as it is."""
        data = dict(self.cleaned_data)
        every, unit = data.pop("every"), data.pop("unit") or max(UNITS)
        data["depends_on"] = data["depends_on"].replace(",", " ").split()
        fields = {
            name: value
            for name, value in data.items()
            if name in self.changed_data or "prompt" not in self.initial
        }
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
