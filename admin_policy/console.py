from typing import Any

from django.conf import settings
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from admin_policy.errors import Forbidden


class Console(admin.AdminSite):
    """Django admin, reached with Crabfleet's own sign-in."""

    site_title = site_header = f"{settings.LABEL} admin"
    index_title = "Operations"

    def login(
        self, request: HttpRequest, extra_context: dict[str, Any] | None = None
    ) -> HttpResponse:
        """Reached only by someone who is signed in: the middleware sends others to our own page."""
        if not self.has_permission(request):
            raise Forbidden("only owners can open the admin pages")
        return redirect("admin:index")
