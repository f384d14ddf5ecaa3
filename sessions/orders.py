"""What a host is told about a session."""

from dataclasses import asdict

from django.core.files.storage import default_storage
from django.dispatch import Signal
from django.utils import timezone

from admin_policy.errors import Unavailable
from admin_policy.git import Remote
from admin_policy.models import Policy
from admin_policy.sandbox_settings import parse_variables
from admin_policy.text import sections
from sessions import archive, catalogue, copies, egress, mcp_servers, skills
from sessions.agents import AGENTS, DEFAULT_AGENT
from sessions.agents.base import Setup
from sessions.agents.command import CommandAgent
from sessions.models import (
    STARTING,
    AgentPreferences,
    Backend,
    SandboxLimits,
    Session,
    Toolchain,
    Workflow,
)
from sessions.reports import take_report
from sessions.runtimes import desktop
from sessions.runtimes.adapter.connections import terminal_of
from sessions.wire import job
from sessions.wire.orders import Egress, Order
from sessions.wire.places import GATEWAY, IMAGES, PLACEHOLDER
from sessions.wire.reports import Report, Result

REVIEW_PROMPT = """\
You are reviewing another agent's work. The workspace is read-only. See the change with
`git diff BASE_COMMIT HEAD`, and read whatever else you need. Report only real faults: bugs, parts
of the task that are missing, and harm to what already worked. Give a file and line for each.
End with a line that is exactly `VERDICT: PASS` or `VERDICT: FAIL`.

The task was:

"""

order_drafted = Signal()  # With `session`, and the `order` for receivers to amend.


def order_for(session: Session) -> Order:
    if not session.is_sandboxed:
        return _order_to_relay(session)
    repo = session.workspace.repo
    stop, started = not session.is_active, session.started_at is not None
    try:
        remote, way_out = repo.remote(), egress.egress_for(session)
        setup = Setup() if started else _setup(session)
    except Unavailable as unreadable:
        remote, setup = Remote(repo.clone_url), Setup()
        way_out = Egress(models={}, registry_mirrors={}, pause_reason=str(unreadable))
        if session.status in STARTING:
            stop = True
            failure = Result(outcome=job.Outcome("failed", str(unreadable)))
            take_report(Report(session_id=session.key, result=failure))
    # A running session's order is fetched after every reply, so what it began with is left out.
    images = {} if started else _images(session)
    limits = SandboxLimits.current()
    order = Order(
        job=_job(session, list(images), limits, started),
        reserve_mb=limits.reserve_mb,
        images=images,
        steering=job.Steering(
            stop, session.handovers, session.hand_back_message, session.extensions
        ),
        remote=remote,
        egress=way_out,
        setup=setup,
        skills={} if started else skills.files_of(session.owner),
        started=started,
    )
    order_drafted.send(Session, session=session, order=order)
    if not started:
        copies.locate_sources(session, order)
    return order


def _order_to_relay(session: Session) -> Order:
    """The keeper runs nothing: it keeps a terminal that is somewhere else."""
    is_adapter = session.backend == Backend.ADAPTER
    return Order(
        job=job.Job(
            session_id=session.key,
            workspace=str(session.workspace_id),
            source="adapter" if is_adapter else "runner",
            elapsed=(timezone.now() - session.created_at).total_seconds(),
        ),
        steering=job.Steering(stop=not session.is_live),
        remote=Remote(""),
        egress=Egress(models={}, registry_mirrors={}),
        terminal=terminal_of(session) if is_adapter else None,
        earlier_screen="" if session.phase else archive.read(session, "screen.txt"),
        started=False,
    )


def _setup(session: Session) -> Setup:
    chosen = AgentPreferences.objects.filter(owner=session.owner).first() or AgentPreferences()
    return Setup(
        effort=chosen.effort,
        instructions=chosen.instructions,
        mcp_servers=mcp_servers.servers_of(session.owner)[0],
        providers=catalogue.providers_of(session.owner, with_plan=False),
    )


def _profile(name: str) -> dict[str, str]:
    """One that has been deleted since still has work to save."""
    if name in AGENTS:
        return {}
    agent = catalogue.agents().get(name)
    return asdict(
        agent if isinstance(agent, CommandAgent) else CommandAgent(name, "false", "false")
    )


def _job(session: Session, images: list[str], limits: SandboxLimits, started: bool) -> job.Job:
    workspace = session.workspace
    workflow = Workflow.settings_of(workspace.repo)
    is_task = not session.command
    briefing = (
        [workflow.prompt_prefix, workflow.body] if is_task and not workspace.thread_id else []
    )
    reviewed = is_task and not started and (session.wants_review or workflow.review)
    name, email = session.owner.git_author
    return job.Job(
        session_id=session.key,
        workspace=session.folder,
        mirror=str(workspace.repo_id),
        base_branch=workspace.base_branch,
        usual_branch=workspace.repo.usual_branch,
        start_ref=workspace.start_ref,
        work_branch=workspace.branch,
        commit_message=session.commit_message,
        author_name=name,
        author_email=email,
        prompt="" if started else sections(*briefing, session.prompt),
        images=images,
        command=session.command,
        agent=session.agent,
        profile=_profile(session.agent),
        model=session.model or (Policy.current().model if session.agent == DEFAULT_AGENT else ""),
        environment=_variables(session),
        toolchains=list(Toolchain.objects.filter(mounted=True).values_list("path", flat=True)),
        image=workspace.repo.image,
        image_revision=workspace.repo.image_revision,
        cache=f"{session.owner_id}-{workspace.repo_id}",
        origin=egress.origin_for(workspace.repo),
        git_aliases=egress.git_aliases(workspace.repo),
        thread_id=workspace.thread_id,
        setup=list(workflow.setup),
        validation=list(workflow.validation) if is_task else [],
        review_prompt=REVIEW_PROMPT + _task_so_far(session) if reviewed else "",
        memory_mb=limits.memory_allowed_mb,
        processes=limits.processes,
        disk_mb=limits.disk_mb,
        lifetime_seconds=session.lifetime_seconds or limits.lifetime_hours * 3600,
        idle_seconds=limits.idle_hours * 3600,
    )


def _variables(session: Session) -> dict[str, str]:
    repo = session.workspace.repo
    lineage = {
        "CRABFLEET_API_URL": GATEWAY,
        "CRABFLEET_AGENT_TOKEN": PLACEHOLDER,
        "CRABFLEET_PARENT_SESSION_ID": Session.key_for(session.parent_id)
        if session.parent_id
        else "",
        "CRABFLEET_ROOT_SESSION_ID": Session.key_for(session.root_id or session.pk),
    }
    own = lineage | egress.gh_variables(repo)
    return own | parse_variables(repo.variables) | desktop.variables(session)


def _task_so_far(session: Session) -> str:
    return "\n\n".join(session.workspace.sessions.order_by("id").values_list("prompt", flat=True))


def _images(session: Session) -> dict[str, bytes]:
    images = {}
    for number, name in enumerate(filter(default_storage.exists, session.images), 1):
        with default_storage.open(name) as file:
            images[f"{IMAGES}/{number}.{name.rpartition('.')[2]}"] = file.read()
    return images
