import re
from urllib.parse import urlsplit

from django.conf import settings
from django.core.validators import MaxLengthValidator
from django.db import models
from django.db.models import Case, When
from django.utils import timezone

from admin_policy.encryption import unseal
from admin_policy.git import Remote
from admin_policy.models.policy import Credential
from admin_policy.sandbox_settings import MAX_IMAGE, validate_hosts, validate_variables


class RepoQuerySet(models.QuerySet["Repo"]):
    def offered(self) -> "RepoQuerySet":
        """The enabled ones, with the preferred one first, and the apps that Forges made last."""
        preference = Case(
            When(name=settings.PREFERRED_REPO, then=0),
            When(name__startswith="forge/app-", then=2),
            default=1,
        )
        return self.filter(enabled=True).order_by(preference, "name")


class Repo(models.Model):
    name = models.CharField(max_length=140, unique=True)
    clone_url = models.CharField("clone URL or path", max_length=2000)
    sealed_token = models.TextField(blank=True, editable=False)
    default_branch = models.CharField(
        max_length=255,
        blank=True,
        help_text="A remote's own choice is followed. For a local path it is set here, "
        "since the branch that is checked out keeps changing.",
    )
    enabled = models.BooleanField(
        default=True, help_text="A disabled repo keeps its history, but starts nothing new."
    )
    image = models.CharField(
        "container image",
        max_length=MAX_IMAGE,
        blank=True,
        help_text="Its sandboxes get this image's programs in place of the server's. A name such "
        "as python:3.13 or ghcr.io/acme/dev:2, or the path of an archive from podman save. "
        "It must have bash and git.",
    )
    image_revision = models.BigIntegerField(default=0, editable=False)
    hosts = models.TextField(
        "further hosts",
        blank=True,
        validators=[MaxLengthValidator(10_000), validate_hosts],
        help_text="One a line, such as api.example.com, *.example.com or example.com:8443. "
        "A private address is refused unless it, or its network, is listed too: 10.0.5.0/24.",
    )
    variables = models.TextField(
        "environment variables",
        blank=True,
        validators=[MaxLengthValidator(32_000), validate_variables],
        help_text="NAME=value, one a line. Agents can read them, so they are not for secrets.",
    )
    readable_repos = models.ManyToManyField(
        "self",
        symmetrical=False,
        blank=True,
        related_name="+",
        help_text="Others that its sandboxes may fetch, such as private submodules.",
    )
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    objects = RepoQuerySet.as_manager()

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def is_local(self) -> bool:
        return Remote(self.clone_url).is_local

    @property
    def usual_branch(self) -> str:
        return self.default_branch if self.is_local else ""

    @property
    def github_name(self) -> str:
        """`owner/name` on GitHub, or empty if the repo is somewhere else."""
        site, host = (
            re.escape(settings.GITHUB_SERVER_URL),
            re.escape(urlsplit(settings.GITHUB_SERVER_URL).hostname or ""),
        )
        pattern = rf"(?:{site}/|git@{host}:|ssh://git@{host}/)([\w.-]+/[\w.-]+?)(?:\.git)?/?"
        match = re.fullmatch(pattern, self.clone_url, re.IGNORECASE)
        return match[1].lower() if match else ""

    def remote(self) -> Remote:
        token = unseal(self.sealed_token)
        if not token and self.clone_url.lower().startswith(
            f"{settings.GITHUB_SERVER_URL.lower()}/"
        ):
            token = Credential.value_of(Credential.Kind.GITHUB)
        return Remote(self.clone_url, token)
