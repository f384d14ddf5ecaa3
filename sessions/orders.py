"""What a host is told about a session."""

from django.conf import settings
from django.core.files.storage import default_storage

from admin_policy.errors import Unavailable
from admin_policy.git import Remote
from admin_policy.models import Credential, Policy
from sessions import spending
from sessions.host.sandbox import IMAGES
from sessions.models import STARTING, SandboxLimits, Session, Workflow
from sessions.reports import take_report
from sessions.wire import job
from sessions.wire.orders import Egress, Order, Report, Result

REVIEW_PROMPT = """\
You are reviewing another agent's work. The workspace is read-only. See the change with
`git diff BASE_COMMIT HEAD`, and read whatever else you need. Report only real faults: bugs, parts
of the task that are missing, and harm to what already worked. Give a file and line for each.
End with a line that is exactly `VERDICT: PASS` or `VERDICT: FAIL`.

The task was:

"""


def order_for(session: Session) -> Order:
    repo = session.workspace.repo
    stop, started = not session.is_active, session.started_at is not None
    try:
        remote = repo.remote()
        model_key = Credential.value_of(Credential.Kind.OPENAI, session.owner)
    except Unavailable as unreadable:
        remote, model_key = Remote(repo.clone_url), ""
        if session.status in STARTING:
            stop = True
            failure = Result(outcome=job.Outcome("failed", str(unreadable)))
            take_report(Report(session_id=session.key, result=failure))
    # A running session's order is fetched after every reply, so what it began with is left out.
    images = {} if started else _images(session)
    limits = SandboxLimits.current()
    return Order(
        job=_job(session, list(images), limits, started),
        reserve_mb=limits.reserve_mb,
        images=images,
        steering=job.Steering(
            stop, session.handovers, session.hand_back_message, session.extensions
        ),
        remote=remote,
        egress=Egress(
            model_url=settings.OPENAI_BASE_URL,
            model_key=model_key,
            registry_mirrors=settings.REGISTRY_MIRRORS,
            pause_reason=spending.pause_reason(session),
        ),
        started=started,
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
        workspace=str(workspace.pk),
        mirror=str(workspace.repo_id),
        base_branch=workspace.base_branch,
        usual_branch=workspace.repo.usual_branch,
        start_ref=workspace.start_ref,
        work_branch=workspace.branch,
        commit_message=session.commit_message,
        author_name=name,
        author_email=email,
        prompt="" if started else "\n\n".join(filter(None, [*briefing, session.prompt])),
        images=images,
        command=session.command,
        agent=session.agent,
        model=Policy.current().model,
        thread_id=workspace.thread_id,
        setup=list(workflow.setup),
        validation=list(workflow.validation) if is_task else [],
        review_prompt=REVIEW_PROMPT + _task_so_far(session) if reviewed else "",
        memory_mb=limits.memory_allowed_mb,
        processes=limits.processes,
        disk_mb=limits.disk_mb,
        lifetime_seconds=limits.lifetime_hours * 3600,
        idle_seconds=limits.idle_hours * 3600,
    )


def _task_so_far(session: Session) -> str:
    return "\n\n".join(session.workspace.sessions.order_by("id").values_list("prompt", flat=True))


def _images(session: Session) -> dict[str, bytes]:
    images = {}
    for number, name in enumerate(filter(default_storage.exists, session.images), 1):
        with default_storage.open(name) as file:
            images[f"{IMAGES}/{number}.{name.rpartition('.')[2]}"] = file.read()
    return images
