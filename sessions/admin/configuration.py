"""What sessions are given: repos' CRABBOX.md, prices, limits, agents and toolchains."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse

from admin_policy.admin.base import (
    ConsolePage,
    NeverAdded,
    NeverDeleted,
    OnlyRow,
    ReadOnly,
    acting_user,
)
from admin_policy.audit import record_audit
from admin_policy.models import User
from admin_policy.policy import policy_changed
from sessions import toolchains
from sessions.models import (
    AgentProfile,
    ModelPrice,
    SandboxLimits,
    Toolchain,
    Workflow,
)
from sessions.spending import price_what_was_unknown
from sessions.workflows import evaluate_workflow


@admin.register(Workflow)
class WorkflowAdmin(ReadOnly, ConsolePage[Workflow]):
    list_display = ["repo", "status", "error", "evaluated_at"]
    list_filter = ["status"]
    search_fields = ["repo__name"]
    fields = ["repo", "status", "error", "settings", "sha", "evaluated_at", "updated_at"]
    actions = ["evaluate"]

    @admin.display
    def settings(self, workflow: Workflow) -> str:
        return "\n".join(f"{name}: {value}" for name, value in workflow.config.items() if value)

    @admin.action(description="Read CRABBOX.md again")
    def evaluate(self, request: HttpRequest, workflows: QuerySet[Workflow]) -> None:
        def evaluate(workflow: Workflow, *, actor: User) -> None:
            evaluate_workflow(workflow.repo, actor=actor)

        self.act_on_each(request, workflows, evaluate, "read")


@admin.register(ModelPrice)
class ModelPriceAdmin(ConsolePage[ModelPrice]):
    list_display = ["model", "input", "cached_input", "output"]

    def save_model(self, request: HttpRequest, obj: ModelPrice, form: Any, change: bool) -> None:
        obj.save()
        price_what_was_unknown(obj.model)
        record_audit("price.set", actor=acting_user(request), target=obj)
        policy_changed.send(ModelPrice)  # Work may have been paused for want of this price.

    def delete_model(self, request: HttpRequest, obj: ModelPrice) -> None:
        record_audit("price.removed", actor=acting_user(request), target=obj)
        obj.delete()


@admin.register(SandboxLimits)
class SandboxLimitsAdmin(OnlyRow[SandboxLimits]):
    def save_model(self, request: HttpRequest, obj: SandboxLimits, form: Any, change: bool) -> None:
        obj.save()
        changes = " ".join(f"{name}={getattr(obj, name)}" for name in form.changed_data)
        record_audit("limits.updated", actor=acting_user(request), detail=changes)


@admin.register(AgentProfile)
class AgentProfileAdmin(ConsolePage[AgentProfile]):
    list_display = ["name", "interactive_command", "unattended_command", "provider"]

    def save_model(self, request: HttpRequest, obj: AgentProfile, form: Any, change: bool) -> None:
        obj.save()
        record_audit("agent_profile.set", actor=acting_user(request), target=obj)

    def delete_model(self, request: HttpRequest, obj: AgentProfile) -> None:
        record_audit("agent_profile.removed", actor=acting_user(request), target=obj)
        obj.delete()


@admin.register(Toolchain)
class ToolchainAdmin(NeverAdded, NeverDeleted, ConsolePage[Toolchain]):
    list_display = ["path", "manager", "mounted"]
    list_editable = ["mounted"]
    list_display_links = None

    def changelist_view(
        self, request: HttpRequest, extra_context: dict[str, Any] | None = None
    ) -> HttpResponse:
        toolchains.refresh()
        title = {"title": "Toolchains found on this machine: choose those that sandboxes get"}
        return super().changelist_view(request, title)

    def save_model(self, request: HttpRequest, obj: Toolchain, form: Any, change: bool) -> None:
        obj.save()
        action = "toolchain.mounted" if obj.mounted else "toolchain.unmounted"
        record_audit(action, actor=acting_user(request), target=obj)
