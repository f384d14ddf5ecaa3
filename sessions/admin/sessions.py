from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from admin_policy.admin.base import (
    OperationalFacts,
)
from sessions.actions import emergency_stop
from sessions.models import (
    Session,
    SessionQuerySet,
)


@admin.register(Session)
class SessionAdmin(OperationalFacts[Session]):
    list_display = ["key", "owner", "repo", "status", "age"]
    list_filter = ["status"]
    search_fields = ["owner__login", "owner__email", "workspace__repo__name"]
    actions = ["stop"]

    def get_queryset(self, request: HttpRequest) -> SessionQuerySet:
        return Session.objects.with_related().order_by("-pk")

    @admin.display(ordering="workspace__repo__name")
    def repo(self, session: Session) -> str:
        return session.workspace.repo.name

    @admin.action(description="Emergency stop (the work is saved)")
    def stop(self, request: HttpRequest, sessions: QuerySet[Session]) -> None:
        self.act_on_each(request, sessions, emergency_stop, "stopping")
