"""The one document that gives a client everything at once."""

from typing import Any, Self

from django.conf import settings
from django.db.models import Q
from pydantic import Field
from pydantic.alias_generators import to_camel

from admin_policy.json_api import Shape, Time
from admin_policy.models import AllowEntry, Policy, Repo, User
from admin_policy.schemas import AuthOut, PublicDeploymentOut, UserOut
from admin_policy.signin.requests import SignedInRequest
from cards.models import Card
from cards.schemas import cards as card_schemas
from cards.schemas.cards import CardOut
from relays.desktops.schemas import WholeFleetOut
from sessions import schemas as session_schemas
from sessions.host.mirrors import WORKFLOW_PATH
from sessions.listing import newest_visible
from sessions.models import UNFINISHED, Session, Workflow
from sessions.schemas import SessionOut

# Clients read 4 MiB at most.
MAX_BYTES = 3 * 1024 * 1024
MAX_CARDS = 100
MAX_FINISHED_SESSIONS = 80
MAX_UNFINISHED_SESSIONS = 500


class DeploymentOut(PublicDeploymentOut):
    preferred_repo: str
    default_runtime: str
    interactive_runtimes: list[str]
    default_profile: str
    runtime_profiles: list[dict[str, Any]]

    @classmethod
    def extending(cls, public: PublicDeploymentOut, preferred_repo: str) -> Self:
        runtimes = settings.RUNTIMES
        return cls(
            **dict(public),
            preferred_repo=preferred_repo,
            default_runtime=runtimes.default,
            interactive_runtimes=runtimes.enabled,
            default_profile=runtimes.default_profile,
            runtime_profiles=[
                profile.model_dump(by_alias=True, exclude={"codex_ssh"}, exclude_none=True)
                for profile in runtimes.profiles.values()
            ],
        )


class AgentOut(Shape):
    session_id: str
    root_session_id: str


class AllowEntryOut(Shape):
    value: str
    role: str


class WorkflowOut(Shape):
    repo: str
    status: str
    source_path: str = WORKFLOW_PATH
    source_sha: str | None
    config: dict[str, Any]
    error: str | None
    evaluated_at: Time
    updated_at: Time

    @classmethod
    def of(cls, workflow: Workflow) -> Self:
        return cls(
            repo=workflow.repo.name,
            status=workflow.status,
            source_sha=workflow.sha or None,
            config={
                to_camel(name): value
                for name, value in workflow.config.items()
                if value and name != "body"
            },
            error=workflow.error or None,
            evaluated_at=workflow.evaluated_at,
            updated_at=workflow.updated_at,
        )


class FleetEnvelope(Shape):
    fleet: WholeFleetOut


class StateOut(FleetEnvelope):
    user: UserOut
    auth: AuthOut
    deployment: DeploymentOut
    org: str
    cap: int
    retention: str
    merge: str
    repos: list[str]
    cards: list[CardOut]
    interactive_sessions: list[SessionOut]
    allow: list[AllowEntryOut]
    workflows: list[WorkflowOut]
    truncated: bool
    ssh: bool | None = Field(default=None, exclude_if=lambda over_ssh: not over_ssh)
    agent: AgentOut | None = Field(default=None, exclude_if=lambda agent: agent is None)

    @classmethod
    def of(cls, request: SignedInRequest) -> Self:
        user, policy = request.user, Policy.current()
        deployment = PublicDeploymentOut.of(request)
        repos = list(Repo.objects.offered().values_list("name", flat=True))
        visible = Card.objects.visible_to(user).filter(archived_at=None)
        agent, is_owner = None, user.is_staff and not user.agent_of
        if user.agent_of:
            own = Session.objects.get(pk=Session.pk_for(user.agent_of))
            agent = AgentOut(session_id=own.key, root_session_id=(own.root or own).key)
            repos, visible = [own.workspace.repo.name], visible.none()
        cards = list(card_schemas.for_listing(visible).order_by("-updated_at")[:MAX_CARDS])
        sessions = current_sessions(user)
        fleet = WholeFleetOut.of(sessions, user, deployment)
        allowed = AllowEntry.objects.all() if is_owner else AllowEntry.objects.none()
        workflows = Workflow.objects.filter(repo__enabled=True).select_related("repo")
        state = cls(
            user=UserOut.of(user),
            auth=AuthOut.of(request),
            deployment=DeploymentOut.extending(deployment, repos[0] if repos else ""),
            org=settings.GITHUB_ORG,
            cap=policy.cap,
            retention=policy.retention,
            merge=policy.merge,
            repos=repos,
            cards=CardOut.many(cards),
            interactive_sessions=SessionOut.many(sessions, user),
            fleet=fleet,
            workflows=[WorkflowOut.of(each) for each in workflows] if is_owner else [],
            allow=[AllowEntryOut(value=entry.value, role=entry.role) for entry in allowed],
            ssh=request.path_info.startswith("/api/ssh/"),
            agent=agent,
            truncated=len(sessions) < fleet.totals.sessions or visible[MAX_CARDS:].exists(),
        )
        state._shrink_to_fit()
        return state

    def _shrink_to_fit(self) -> None:
        while len(self.model_dump_json(by_alias=True).encode()) > MAX_BYTES:
            if not self.cards and not self.interactive_sessions:
                return
            self.truncated = True
            for items in (self.cards, self.interactive_sessions, self.fleet.sessions):
                del items[len(items) * 3 // 4 :]


def current_sessions(user: User) -> list[Session]:
    """Those still going and the latest to end, newest update first."""
    going = Q(status__in=UNFINISHED)
    # By a column with no index of its own, or SQLite would walk through all that have ended.
    unfinished = newest_visible(user, going, by="created_at", limit=MAX_UNFINISHED_SESSIONS)
    finished = newest_visible(user, ~going, by="updated_at", limit=MAX_FINISHED_SESSIONS)
    return list(session_schemas.for_listing(unfinished | finished).order_by("-updated_at"))
