"""Agents that owners add, and what each person brings to theirs."""

from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator
from django.db import models

from admin_policy.models import User
from sessions.agents import AGENTS
from sessions.agents.providers import PROVIDERS


def _not_taken(name: str) -> None:
    if name in (*AGENTS, "bash"):
        raise ValidationError(f"{name} is built in; choose another name.")


class AgentProfile(models.Model):
    """Any other command, offered beside the built-in agents."""

    name = models.CharField(
        max_length=40,
        unique=True,
        validators=[
            RegexValidator(r"^[a-z][a-z0-9-]*\Z", "Use lower-case letters, digits and dashes."),
            _not_taken,
        ],
    )
    interactive_command = models.CharField(
        max_length=1000,
        help_text="A shell command. A first message is in the file $CRABFLEET_PROMPT_FILE, and "
        "the chosen model in $CRABFLEET_MODEL.",
    )
    unattended_command = models.CharField(
        max_length=1000,
        blank=True,
        help_text="For cards. It gets the prompt on standard input, and exits with 0 on success.",
    )
    provider = models.CharField(
        max_length=20,
        blank=True,
        choices=[(name, provider.label) for name, provider in PROVIDERS.items()],
        help_text="The commands get this provider's usual variables, which lead to the gateway.",
    )

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class AgentPreferences(models.Model):
    class Effort(models.TextChoices):
        LOW = "low"
        MEDIUM = "medium"
        HIGH = "high"

    owner = models.OneToOneField(User, models.CASCADE, related_name="+")
    effort = models.CharField(max_length=10, choices=Effort, blank=True)
    instructions = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"the preferences of {self.owner}"


class McpServer(models.Model):
    owner = models.ForeignKey(User, models.CASCADE, related_name="+", db_index=False)
    name = models.CharField(max_length=60)
    shown_as = models.CharField(max_length=200, help_text="Its program, or its host.")
    sealed_definition = models.TextField()

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["owner", "name"], name="one_server_a_name")]

    def __str__(self) -> str:
        return self.name


class Skill(models.Model):
    owner = models.ForeignKey(User, models.CASCADE, related_name="+", db_index=False)
    name = models.CharField(max_length=64)
    files = models.JSONField(help_text="Each file's content in Base64, by its path.")

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["owner", "name"], name="one_skill_a_name")]

    def __str__(self) -> str:
        return self.name


class ChatGptPlan(models.Model):
    """A person's sign-in with OpenAI. With no tokens, they have to sign in again."""

    owner = models.OneToOneField(User, models.CASCADE, related_name="+")
    client_id = models.CharField(max_length=200)
    email = models.CharField(max_length=320, blank=True)
    sealed_access_token = models.TextField(blank=True)
    sealed_refresh_token = models.TextField(blank=True)
    refresh_at = models.DateTimeField(help_text="Whoever moves this on does the refreshing.")
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.email or "ChatGPT plan"
