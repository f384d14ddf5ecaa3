from typing import Any

from django.conf import settings
from django.contrib import admin
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from admin_policy.errors import Forbidden


class Console(admin.AdminSite):
    """Django admin, reached with Crabfleet's own sign-in."""

    site_title = site_header = f"{settings.LABEL} admin"
    index_title = "Operations"

    def login(
        self, request: HttpRequest, extra_context: dict[str, Any] | None = None
    ) -> HttpResponse:
        if request.user.is_authenticated and not self.has_permission(request):
            raise Forbidden("Only owners can open the admin pages.")
        return redirect_to_login(request.GET.get("next", reverse("admin:index")))
