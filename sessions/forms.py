from django import forms
from django.conf import settings

from admin_policy.pages import RepoField
from sessions import catalogue
from sessions.models import Grant
from sessions.sharing import DEFAULT_GRANT, LONGEST_GRANT

SHELL = "bash"
RUNTIMES = {"container": "Container: a terminal", "crabbox": "Crabbox: a terminal and a desktop"}


class SessionForm(forms.Form):
    """Limits are checked by the action, which the API uses too."""

    agent = forms.ChoiceField(
        label="Open", choices=lambda: [*catalogue.choices(), (SHELL, "Shell")]
    )
    model = forms.CharField(
        required=False, widget=forms.TextInput(attrs={"placeholder": "The agent's default"})
    )
    runtime = forms.ChoiceField(
        required=False,
        choices=lambda: [(name, RUNTIMES[name]) for name in settings.RUNTIMES.enabled],
        initial=lambda: settings.RUNTIMES.default,
    )
    profile = forms.ChoiceField(
        label="The adapter's profile",
        required=False,
        choices=lambda: [(each.id, each.label) for each in settings.RUNTIMES.profiles.values()],
        initial=lambda: settings.RUNTIMES.default_profile,
    )
    repo = RepoField()
    branch = forms.CharField(
        required=False, widget=forms.TextInput(attrs={"placeholder": "The default branch"})
    )
    prompt = forms.CharField(
        label="First message to the agent, or what the shell is for",
        required=False,
        widget=forms.Textarea(attrs={"rows": 4, "autofocus": True, "placeholder": "Optional"}),
    )

    def session_fields(self) -> dict[str, str]:
        is_shell = self.cleaned_data["agent"] == SHELL
        return self.cleaned_data | ({"command": SHELL} if is_shell else {})


class GrantForm(forms.Form):
    principal = forms.CharField(
        label="Person",
        widget=forms.TextInput(
            attrs={
                "list": "people",
                "placeholder": "Login or email",
                "autocomplete": "off",
                "autofocus": True,
            }
        ),
    )
    role = forms.ChoiceField(label="Access", choices=Grant.Role.choices)
    seconds = forms.TypedChoiceField(
        label="For",
        coerce=int,
        initial=DEFAULT_GRANT,
        choices=[
            (3600, "1 hour"),
            (DEFAULT_GRANT, "1 day"),
            (604_800, "1 week"),
            (LONGEST_GRANT, "30 days"),
        ],
    )

    use_required_attribute = False  # The dialog's other buttons send this form too.
