from functools import partial
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import filesizeformat, pluralize

from admin_policy.admin.base import ConsolePage, NeverAdded, NeverDeleted, acting_user
from admin_policy.audit import record_audit
from sessions import machines, placement
from sessions.models import Machine


@admin.register(Machine)
class MachineAdmin(NeverAdded, NeverDeleted, ConsolePage[Machine]):
    list_display = ["name", "state", "sessions", "busy", "memory", "disk", "address", "heard_at"]
    fields = ["name", "address", "state", "max_sessions", "heard_at", "joined_at"]
    readonly_fields = ["name", "address", "state", "heard_at", "joined_at"]
    actions = ["drain", "resume", "evacuate", "forget"]

    def save_model(self, request: HttpRequest, obj: Machine, form: Any, change: bool) -> None:
        obj.save(update_fields=["max_sessions"])
        detail = f"max_sessions={obj.max_sessions}"
        record_audit("machine.updated", actor=acting_user(request), target=obj, detail=detail)

    @admin.display
    def state(self, machine: Machine) -> str:
        if machine.is_lost:
            return "Unreachable"
        if machine.is_draining:
            return "Draining" if machine.session_count or machine.work_to_copy else "Drained"
        if machine.disk_free_mb is not None and machine.disk_free_mb < placement.LEAST_DISK_MB:
            return "Short of disk"
        if differing := machines.differing(machine, placement.here()):
            return f"Its settings differ from this server's: {', '.join(sorted(differing))}"
        if not machine.runs_sandboxes:
            return "Runs no sandboxes"
        return machine.obstacle or ("Ready" if machine.heard_at else "Starting")

    @admin.display
    def sessions(self, machine: Machine) -> str:
        most = "" if machine.max_sessions is None else f" of {machine.max_sessions}"
        return f"{machine.session_count}{most}"

    @admin.display(description="load", ordering="load")
    def busy(self, machine: Machine) -> str:
        return f"{machine.load:.1f} on {machine.cores} core{pluralize(machine.cores)}"

    @admin.display(description="memory free", ordering="memory_free_mb")
    def memory(self, machine: Machine) -> str | None:
        return _size(machine.memory_free_mb)

    @admin.display(description="disk free", ordering="disk_free_mb")
    def disk(self, machine: Machine) -> str | None:
        return _size(machine.disk_free_mb)

    @admin.action(description="Drain: start nothing more there")
    def drain(self, request: HttpRequest, chosen: QuerySet[Machine]) -> None:
        self.act_on_each(
            request, chosen, partial(machines.set_draining, is_draining=True), "draining"
        )

    @admin.action(description="Stop draining")
    def resume(self, request: HttpRequest, chosen: QuerySet[Machine]) -> None:
        action = partial(machines.set_draining, is_draining=False)
        self.act_on_each(request, chosen, action, "taking sessions")

    @admin.action(description="Unreachable: move its cards, from their last saved work")
    def evacuate(self, request: HttpRequest, chosen: QuerySet[Machine]) -> None:
        self.act_on_each(request, chosen, machines.evacuate, "its cards go on elsewhere")

    @admin.action(description="Gone for good: move its cards, and forget it")
    def forget(self, request: HttpRequest, chosen: QuerySet[Machine]) -> HttpResponse | None:
        if "confirmed" not in request.POST:
            asking = {"title": "Forget these machines?", "machines": chosen}
            context = self.admin_site.each_context(request) | asking
            return render(request, "admin/forget_machines.html", context)
        self.act_on_each(request, chosen, machines.forget, "forgotten")
        return None


def _size(megabytes: int | None) -> str | None:
    return None if megabytes is None else filesizeformat(megabytes << 20)
