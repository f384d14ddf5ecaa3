from typing import Self

from django.conf import settings
from django.http import HttpRequest

from admin_policy.json_api import Shape, Time
from admin_policy.models import Role, User
from admin_policy.signin.actions import offers_dev_login
from admin_policy.signin.requests import absolute_url


class UserOut(Shape):
    subject: str
    login: str | None
    email: str | None
    name: str | None
    role: str
    allowed: bool
    teams: list[str]

    @classmethod
    def of(cls, user: User) -> Self:
        if user.agent_of:
            subject = f"agent:{user.agent_of}"
            blank = {"email": None, "name": None}
            return cls(
                subject=subject, login=user.actor, role=Role.VIEWER, allowed=True, teams=[], **blank
            )
        return cls(
            subject=user.subject,
            login=user.login or None,
            email=user.email or None,
            name=user.name or None,
            role=user.role,
            allowed=user.is_active,
            teams=user.teams,
        )


class AuthOut(Shape):
    """The ways to sign in that this deployment offers."""

    github: bool
    token: bool = True
    dev_identity: bool
    trusted_proxy: bool

    @classmethod
    def of(cls, request: HttpRequest) -> Self:
        return cls(
            github=bool(settings.GITHUB_CLIENT_ID),
            dev_identity=offers_dev_login(request),
            trusted_proxy=bool(settings.TRUSTED_PROXY),
        )


class PublicDeploymentOut(Shape):
    label: str
    canonical_url: str
    product_url: str
    ssh_host: str

    @staticmethod
    def of(request: HttpRequest) -> "PublicDeploymentOut":
        origin = absolute_url(request)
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

    @classmethod
    def of(cls, request: HttpRequest, user: User) -> Self:
        return cls(user=UserOut.of(user), auth=AuthOut.of(request))


class BootstrapIn(Shape):
    token: str = ""


class DevLoginIn(Shape):
    id: str | None = None
    name: str | None = None
    role: str | None = None


class TokenIn(Shape):
    name: str | None = None


class TokenOut(Shape):
    id: int
    name: str
    scope: str
    expires_at: Time | None
    created_at: Time
    last_used_at: Time | None


class NewTokenOut(Shape):
    id: int
    token: str


class TokensOut(Shape):
    tokens: list[TokenOut]
