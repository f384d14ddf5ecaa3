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


class User(AbstractBaseUser):
    subject = models.CharField(
        max_length=400, unique=True, help_text="Who this is for good. Logins can change hands."
    )
    login = models.CharField(max_length=120, blank=True)
    email = models.EmailField(max_length=320, blank=True)
    name = models.CharField(max_length=200, blank=True)
    role = models.CharField(max_length=20, choices=Role, default=Role.VIEWER)
    is_active = models.BooleanField("allowed", default=True)
    created_at = models.DateTimeField(auto_now_add=True)

    objects = BaseUserManager()

    USERNAME_FIELD = "subject"

    def __str__(self) -> str:
        return self.actor

    @property
    def actor(self) -> str:
        return self.login or self.email or self.subject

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
        """Django ends a sign-in when this changes, so rotating the bootstrap token ends them."""
        if self.subject != BOOTSTRAP_SUBJECT:
            return super().get_session_auth_hash()
        token = settings.DATA_DIR.bootstrap_token()
        return salted_hmac("bootstrap sign-in", token, algorithm="sha256").hexdigest()
