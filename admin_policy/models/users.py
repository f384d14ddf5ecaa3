from urllib.parse import urlsplit

from django.conf import settings
from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models
from django.utils.crypto import salted_hmac

from admin_policy.errors import Forbidden

BOOTSTRAP_SUBJECT = "bootstrap:owner"


class Role(models.TextChoices):
    """From the weakest to the strongest."""

    VIEWER = "viewer"
    MAINTAINER = "maintainer"
    OWNER = "owner"


class Provider(models.TextChoices):
    """What a subject starts with."""

    BOOTSTRAP = "bootstrap"
    GITHUB = "github", "GitHub"
    PROXY = "proxy"
    DEV = "dev", "Development"
    SERVICE = "service"


class UserManager(BaseUserManager["User"]):
    def people(self) -> models.QuerySet["User"]:
        return self.filter(is_active=True).exclude(subject__startswith=f"{Provider.SERVICE}:")

    def bootstrap(self) -> "User":
        facts = {"login": "bootstrap", "role": Role.OWNER}
        return self.get_or_create(subject=BOOTSTRAP_SUBJECT, defaults=facts)[0]


class User(AbstractBaseUser):
    subject = models.CharField(
        max_length=400, unique=True, help_text="Who this is for good. Logins can change hands."
    )
    login = models.CharField(max_length=120, blank=True)
    email = models.EmailField(max_length=320, blank=True)
    name = models.CharField(max_length=200, blank=True)
    role = models.CharField(
        max_length=20, choices=Role, default=Role.VIEWER, help_text="It comes from the allowlist."
    )
    is_active = models.BooleanField("allowed", default=True)
    suspended = models.BooleanField(
        default=False, help_text="Shuts this person out, whatever the allowlist says."
    )
    created_at = models.DateTimeField(auto_now_add=True)

    verified_emails = models.JSONField(default=list)
    teams = models.JSONField(default=list)
    in_org = models.CharField(
        "member of", max_length=120, blank=True, help_text="The organisation that GitHub confirmed."
    )
    checked_org = models.CharField(  # noqa: DJ001 - empty means that no organisation was required
        max_length=120, null=True, help_text="What GITHUB_ORG was when GitHub was last asked."
    )
    sealed_github_token = models.TextField(blank=True, editable=False)
    github_check_due_at = models.DateTimeField("next check with GitHub", null=True)

    git_name = models.CharField(max_length=200, blank=True)
    git_email = models.EmailField(max_length=320, blank=True)

    objects = UserManager()

    agent_of = ""
    """Not stored. The key of the session whose agent is acting for this person."""

    USERNAME_FIELD = "subject"

    def __str__(self) -> str:
        return self.actor

    @property
    def actor(self) -> str:
        return self.login or self.email or self.subject

    @property
    def display_name(self) -> str:
        return self.name or self.actor

    @property
    def provider(self) -> Provider:
        return Provider(self.subject.partition(":")[0])

    @property
    def git_author(self) -> tuple[str, str]:
        """A commit is public, so a person's own address is used only if they entered it."""
        if self.provider == Provider.GITHUB:
            number = self.subject.partition(":")[2]
            host = urlsplit(settings.GITHUB_SERVER_URL).hostname
            unlisted = f"{number}+{self.login}@users.noreply.{host}"
        else:
            unlisted = "crabfleet@localhost"
        known_as = settings.LABEL if self.provider == Provider.BOOTSTRAP else self.display_name
        return self.git_name or known_as, self.git_email or unlisted

    @property
    def is_staff(self) -> bool:
        return self.has_role(Role.OWNER)

    @property
    def is_maintainer(self) -> bool:
        return self.has_role(Role.MAINTAINER)

    def has_role(self, role: Role) -> bool:
        return self.is_active and Role.values.index(self.role) >= Role.values.index(role)

    def require_role(self, role: Role) -> None:
        if not self.has_role(role):
            raise Forbidden(f"this needs the {role} role")

    def has_perm(self, perm: str, obj: object = None) -> bool:
        return self.is_staff

    def has_module_perms(self, app_label: str) -> bool:
        return self.is_staff

    def get_short_name(self) -> str:
        return self.actor

    def get_session_auth_hash(self) -> str:
        """Sign-ins and API tokens end when this changes.

        Nobody has a password. The field holds a random value, which `end_sign_ins` replaces.
        """
        token = settings.DATA_DIR.bootstrap_token() if self.subject == BOOTSTRAP_SUBJECT else ""
        return salted_hmac("sign-in", self.password + token, algorithm="sha256").hexdigest()
