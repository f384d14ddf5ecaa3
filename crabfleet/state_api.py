"""The routes that answer with the whole state: reading it, and an owner's changes."""

from django.utils import timezone
from ninja import Query, Status
from pydantic import Field, StrictInt, StrictStr

from admin_policy import allowlist, policy, repos
from admin_policy.entries import clean_entry
from admin_policy.inputs import clean_choice
from admin_policy.json_api import OkOut, Shape, Time, api_router
from admin_policy.models import Repo, Role
from admin_policy.schemas import PublicDeploymentOut
from admin_policy.signin.requests import SignedInRequest
from cards import recurrence, stalls
from crabfleet import doctor
from crabfleet.state import FleetEnvelope, StateOut, current_sessions
from crabfleet.tasks import note_reconciliation
from relays.desktops.schemas import WholeFleetOut
from sessions import cleanup
from sessions.agents.providers import PROVIDERS
from sessions.workflows import evaluate_workflow

MAX_ADDRESSES = 20

reading_router = api_router("state")
router = api_router("admin")


class TickOut(Shape):
    status: str = "ok"
    now: Time
    scanned: int = 0
    claimed: int = 0
    queued: int = 0
    skipped: int = 0
    invalid: int = 0


class RepoNameIn(Shape):
    repo: str | None = None


class ReposOut(Shape):
    repos: list[str]


class RepoIn(RepoNameIn):
    clone_url: str | None = None
    token: str | None = None
    image: str | None = None
    pull_again: bool = False


class KeyIn(Shape):
    key: str = ""


class AllowIn(Shape):
    value: str = ""
    role: str | None = None


class PolicyIn(Shape):
    cap: StrictInt | StrictStr | None = None
    retention: int | str | None = None
    merge: str | None = None


class CleanupIn(Shape):
    ids: list[str] | None = None
    force: bool = Field(default=False, description="With `ids`: even if work would be lost.")


class CleanupOut(Shape):
    state: StateOut
    removed_ids: list[str]
    kept: dict[str, str]


@reading_router.get("/state", response=StateOut)
def get_state(request: SignedInRequest) -> StateOut:
    return StateOut.of(request)


@reading_router.get("/fleet", response=FleetEnvelope)
def get_fleet(request: SignedInRequest) -> FleetEnvelope:
    sessions = current_sessions(request.user)
    return FleetEnvelope(
        fleet=WholeFleetOut.of(sessions, request.user, PublicDeploymentOut.of(request))
    )


@router.post("/interactive-sessions/cleanup", response=CleanupOut)
def clean_up(request: SignedInRequest, body: CleanupIn = CleanupIn()) -> CleanupOut:  # noqa: B008
    """Removes ended sessions: those named, or all. `kept` says why any was not removed."""
    removed, kept = cleanup.clean_up(actor=request.user, keys=body.ids, force=body.force)
    return CleanupOut(state=StateOut.of(request), removed_ids=removed, kept=kept)


@router.get("/repos", response=ReposOut)
def list_repos(request: SignedInRequest) -> ReposOut:
    """The enabled ones, with the preferred one first."""
    return ReposOut(repos=list(Repo.objects.offered().values_list("name", flat=True)))


@router.get("/repos/match", response=RepoNameIn)
def match_repo(request: SignedInRequest, address: Query[list[str]]) -> RepoNameIn:
    """The enabled repo at the first of these paths and git URLs that is one."""
    repo = repos.repo_at(address[:MAX_ADDRESSES])
    return RepoNameIn(repo=repo.name if repo else None)


@router.put("/keys/{provider}", response=OkOut)
def save_own_key(request: SignedInRequest, provider: str, body: KeyIn) -> OkOut:
    """Your own model key for `openai`, `anthropic` or `google`."""
    kind = PROVIDERS[clean_choice(provider, "provider", PROVIDERS)].key_variable
    policy.set_credential(kind, body.key, actor=request.user, personal=True)
    return OkOut()


@router.get("/doctor", response=doctor.Report)
def examine(request: SignedInRequest) -> doctor.Report:
    request.user.require_role(Role.MAINTAINER)
    return doctor.examine(request.user)


@router.post("/admin/allow", response={201: StateOut})
def allow(request: SignedInRequest, body: AllowIn) -> Status[StateOut]:
    request.user.require_role(Role.OWNER)
    role = clean_choice(body.role, "role", Role.values, Role.MAINTAINER)
    allowlist.allow({clean_entry(body.value): role}, actor=request.user)
    return Status(201, StateOut.of(request))


@router.delete("/admin/allow/{path:value}", response=StateOut)
def disallow(request: SignedInRequest, value: str) -> StateOut:
    allowlist.disallow([value], actor=request.user)
    return StateOut.of(request)


@router.post("/admin/repos", response={201: StateOut})
def enable_repo(request: SignedInRequest, body: RepoIn) -> Status[StateOut]:
    """`repo` is `owner/name`, a git URL or a path. With `cloneUrl`, it is only the name."""
    repos.enable_repo(
        body.repo or "",
        actor=request.user,
        clone_url=body.clone_url or "",
        token=body.token or "",
        image=body.image,
        pull_again=body.pull_again,
    )
    return Status(201, StateOut.of(request))


@router.delete("/admin/repos/{path:name}", response=StateOut)
def disable_repo(request: SignedInRequest, name: str) -> StateOut:
    repos.disable_repo(name, actor=request.user)
    return StateOut.of(request)


@router.put("/admin/policy", response=StateOut)
def replace_policy(request: SignedInRequest, body: PolicyIn) -> StateOut:
    """Replaces all three values: one that is left out goes back to its default."""
    policy.replace_policy(actor=request.user, **body.model_dump())
    return StateOut.of(request)


@router.post("/admin/workflows/evaluate", response=StateOut)
def evaluate(request: SignedInRequest, body: RepoNameIn) -> StateOut:
    """Reads a repo's CRABBOX.md again. The preferred repo's, if none is named."""
    request.user.require_role(Role.OWNER)
    evaluate_workflow(repos.access_repo(body.repo or repos.preferred_repo()), actor=request.user)
    return StateOut.of(request)


@router.post("/admin/scheduler/tick", response=TickOut)
def tick(request: SignedInRequest) -> TickOut:
    """Starts the recurring cards that are due, as happens by itself each minute."""
    request.user.require_role(Role.OWNER)
    stalls.settle_stalls(awake_since=note_reconciliation())
    return TickOut(now=timezone.now(), **recurrence.start_due_cards())
