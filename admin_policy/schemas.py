from typing import Self

from django.conf import settings
from django.http import HttpRequest

from admin_policy.json_api import Shape
from admin_policy.models import User


class UserOut(Shape):
    subject: str
    login: str | None
    email: str | None
    name: str | None
    role: str
    allowed: bool
    teams: list[str] = []

    @classmethod
    def of(cls, user: User) -> Self:
        return cls(
            subject=user.subject,
            login=user.login or None,
            email=user.email or None,
            name=user.name or None,
            role=user.role,
            allowed=user.is_active,
        )


class AuthOut(Shape):
    """The ways to sign in that this deployment offers."""

    github: bool = False
    token: bool = True
    dev_identity: bool = False
    trusted_proxy: bool = False


class PublicDeploymentOut(Shape):
    label: str
    canonical_url: str
    product_url: str
    ssh_host: str

    @staticmethod
    def of(request: HttpRequest) -> "PublicDeploymentOut":
        origin = settings.CANONICAL_URL or request.build_absolute_uri("/").rstrip("/")
        return PublicDeploymentOut(
            label=settings.LABEL,
            canonical_url=origin,
            product_url=settings.PRODUCT_URL or origin,
            ssh_host=settings.SSH_HOST,
        )


class SignInOptionsOut(Shape):
    auth: AuthOut
    deployment: PublicDeploymentOut


class SignedInOut(Shape):
    user: UserOut
    auth: AuthOut


class TokenIn(Shape):
    token: str = ""
