from django import forms

from admin_policy.pages import RepoField
from sessions.actions import DEFAULT_COMMAND


class SessionForm(forms.Form):
    """Limits are checked by the action, which the API uses too."""

    command = forms.ChoiceField(
        label="Open",
        choices=[(DEFAULT_COMMAND, "Codex"), ("bash", "Shell")],
        widget=forms.RadioSelect,
    )
    repo = RepoField()
    branch = forms.CharField(
        required=False, widget=forms.TextInput(attrs={"placeholder": "The default branch"})
    )
    prompt = forms.CharField(
        label="First message to Codex, or what the shell is for",
        required=False,
        widget=forms.Textarea(attrs={"rows": 4, "autofocus": True, "placeholder": "Optional"}),
    )
