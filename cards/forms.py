from django import forms

from admin_policy.pages import RepoField


class CardForm(forms.Form):
    """Limits and choices are checked by the action, which the API uses too."""

    prompt = forms.CharField(
        label="What should the agent do?",
        widget=forms.Textarea(attrs={"rows": 9, "autofocus": True}),
    )
    repo = RepoField()
    branch = forms.CharField(
        label="Start from branch",
        required=False,
        widget=forms.TextInput(attrs={"placeholder": "The default branch"}),
    )
    title = forms.CharField(
        required=False, widget=forms.TextInput(attrs={"placeholder": "The prompt's first line"})
    )
