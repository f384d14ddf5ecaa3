"""Sign-in with GitHub. django-allauth does the exchange, and hands the result to `Adapter`."""

from typing import Any

from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialLogin, SocialToken
from allauth.socialaccount.providers.base import AuthError, AuthProcess
from allauth.socialaccount.providers.github.provider import GitHubProvider
from allauth.socialaccount.providers.github.views import GitHubOAuth2Adapter
from allauth.socialaccount.providers.oauth2.views import OAuth2CallbackView
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from requests import RequestException, Response, Session

from admin_policy import memberships
from admin_policy.errors import NotFound, Unauthorized, Unavailable
from admin_policy.github.accounts import account_of
from admin_policy.github.client import UNREACHABLE
from admin_policy.models import User
from admin_policy.origins import origin_of
from admin_policy.signin import attempts
from admin_policy.signin.actions import sign_in
from admin_policy.signin.requests import own_origin


class Exchange(GitHubOAuth2Adapter):
    """allauth's GitHub adapter, at the addresses in our settings."""

    def __init__(self, request: HttpRequest) -> None:
        if not settings.GITHUB_CLIENT_ID:
            raise NotFound("GitHub sign-in is not set up on this server")
        super().__init__(request)
        self.authorize_url = f"{settings.GITHUB_SERVER_URL}/login/oauth/authorize"
        self.access_token_url = f"{settings.GITHUB_SERVER_URL}/login/oauth/access_token"

    def get_callback_url(self, request: HttpRequest, app: Any) -> str:
        return str(settings.GITHUB_REDIRECT_URI) or own_origin(request) + reverse("github_callback")

    def complete_login(
        self, request: HttpRequest, app: Any, token: SocialToken, **kwargs: Any
    ) -> SocialLogin:
        account = account_of(token.token)
        login = self.get_provider().sociallogin_from_response(request, {"id": account.id})
        login.github_account = account
        return login


class Provider(GitHubProvider):
    oauth2_adapter_class = Exchange


class Adapter(DefaultSocialAccountAdapter):
    def get_requests_session(self) -> Session:
        """allauth would report GitHub's own trouble as a sign-in that failed."""

        def notice_outage(response: Response, **kwargs: Any) -> None:
            if response.status_code == 429 or response.status_code >= 500:
                response.raise_for_status()

        session: Session = super().get_requests_session()
        session.hooks["response"].append(notice_outage)
        return session

    def pre_social_login(self, request: HttpRequest, sociallogin: SocialLogin) -> None:
        """Ends allauth's part: its own accounts would match people by email, and ours never do."""
        asked_to_hand_over = sociallogin.state.get("data") == "hand over"
        giver = request.user if asked_to_hand_over and isinstance(request.user, User) else None
        user = memberships.admit_from_github(
            sociallogin.github_account, sociallogin.token.token, giver
        )
        sign_in(request, user)
        if giver:
            messages.success(request, f"The bootstrap user's work now belongs to {user}.")
        raise ImmediateHttpResponse(redirect(sociallogin.state.get("next") or "board"))

    def on_authentication_error(
        self,
        request: HttpRequest,
        provider: Any,
        error: Any = None,
        exception: Any = None,
        **kwargs: Any,
    ) -> None:
        if isinstance(exception, RequestException):
            raise Unavailable(UNREACHABLE)
        if error == AuthError.CANCELLED:
            raise ImmediateHttpResponse(redirect("login"))
        attempts.note_failure(request, "GitHub")
        raise Unauthorized("GitHub did not confirm that sign-in, or it took too long; try again")


def go_to_github(
    request: HttpRequest, *, next_url: str = "", hand_over: bool = False
) -> HttpResponse:
    provider = Provider(request, Exchange(request).get_provider().app)
    purpose = "hand over" if hand_over else None
    response: HttpResponse = provider.redirect(request, AuthProcess.LOGIN, next_url, purpose)
    return response


def detour_to_callback_origin(request: HttpRequest) -> HttpResponse | None:
    """The exchange's state is in a cookie, so it has to begin where it will end."""
    callback_origin = origin_of(settings.GITHUB_REDIRECT_URI)
    scheme = callback_origin.partition(":")[0]
    if "moved" in request.GET or callback_origin in (
        "",
        origin_of(f"{scheme}://{request.get_host()}"),
    ):
        return None
    # Marked, or a proxy that hides the public host name would send it round for ever.
    query = request.GET.copy()
    query["moved"] = "1"
    return redirect(f"{callback_origin}{request.path}?{query.urlencode()}")


@login_not_required
def callback(request: HttpRequest) -> HttpResponse:
    attempts.require_attempts_left(request, "GitHub")
    response: HttpResponse = OAuth2CallbackView.adapter_view(Exchange)(request)
    return response
