from collections.abc import Callable
from typing import Any

from django.contrib.auth.middleware import AuthenticationMiddleware
from django.contrib.auth.models import AnonymousUser
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse

from admin_policy.errors import Refusal
from admin_policy.middleware import refusal_response
from admin_policy.signin import proxy
from admin_policy.signin.identity import NotSignedIn, SignInEnded, identify
from admin_policy.signin.requests import has_own_credential


class SignInMiddleware(AuthenticationMiddleware):
    """Sets `request.user`. A page needs a sign-in unless it is marked `login_not_required`."""

    def process_request(self, request: HttpRequest) -> HttpResponse | None:  # type: ignore[override]
        request.user = AnonymousUser()
        try:
            if has_own_credential(request):
                proxy.asserted_user(request)  # A doubtful one is refused even here.
            else:
                request.user = identify(request)
        except NotSignedIn:
            pass
        except Refusal as refusal:
            if isinstance(refusal, SignInEnded):
                request.session.flush()
            return refusal_response(request, refusal)
        return None

    def process_view(
        self, request: HttpRequest, view: Callable[..., Any], *arguments: Any
    ) -> HttpResponse | None:
        # Under /api/, each route says for itself whether it needs one.
        is_open = request.path_info.startswith("/api/") or not getattr(view, "login_required", True)
        if is_open or request.user.is_authenticated:
            return None
        return redirect_to_login(request.get_full_path())
