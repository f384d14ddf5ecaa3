"""Choosing the machine on which a session runs."""

from collections import Counter

from django.conf import settings
from django.db.models import Count, Q

from admin_policy.models import Repo
from sessions.models import Machine, SandboxLimits, Session, Workspace

LEAST_DISK_MB = 500
NO_ROOM = "It starts when a machine has room."


def here() -> Machine:
    named = {"name": settings.MACHINE_NAME, "runs_sandboxes": settings.RUNS_SANDBOXES}
    return Machine.objects.get_or_create(pk=settings.MACHINE_ID, defaults=named)[0]


def machine_with(repo: Repo) -> Machine | None:
    """For a repo that is a path, the one machine that has it."""
    return Machine.objects.filter(local_repos=repo).first() if repo.is_local else None


def place(session: Session) -> str:
    """Give it a machine, or say what it waits for. The caller holds a transaction."""
    workspace = Workspace.objects.select_related("machine", "repo").get(pk=session.workspace_id)
    home = workspace.machine if session.is_sandboxed else None
    if not session.is_active:
        machine = here()  # Any host can report that it never ran.
    elif home and home.is_lost and not home.is_here:
        return f"Its files are on {home}, which is unreachable. It starts when that is back."
    elif found := home or roomiest(workspace.repo if session.is_sandboxed else None):
        machine = found
        if session.is_sandboxed:
            Workspace.objects.filter(pk=workspace.pk).update(machine=machine)
    elif not session.is_sandboxed:
        machine = here()  # It runs elsewhere already, and only its terminal needs keeping.
    elif owner := machine_with(workspace.repo):
        return f"{workspace.repo} is a path on {owner}. It starts when that machine can take it."
    else:
        return NO_ROOM
    session.machine, session.moves = machine, workspace.moves
    session.save(update_fields=["machine", "moves"])
    return ""


def roomiest(repo: Repo | None) -> Machine | None:
    """One that is short of something is chosen only if all are, and its host then says what."""
    here()
    reachable = Q(is_lost=False) | Q(pk=settings.MACHINE_ID)
    machines = Machine.objects.filter(reachable, runs_sandboxes=True, is_draining=False)
    if repo and (owner := machine_with(repo)):
        machines = machines.filter(pk=owner.pk)
    reserve_mb = SandboxLimits.current().reserve_mb
    doubtful = set(Machine.objects.silent())
    unfinished = Session.objects.unfinished().values_list("machine").annotate(Count("pk"))
    counts = Counter(dict(unfinished))

    def burden(machine: Machine) -> tuple[bool, bool, float]:
        memory, disk = machine.memory_free_mb, machine.disk_free_mb
        is_short = memory is None or disk is None or memory < reserve_mb or disk < LEAST_DISK_MB
        is_unfit = bool(machine.obstacle) or machine in doubtful
        return is_unfit, is_short, counts[machine.pk] / machine.cores

    return min(
        (
            machine
            for machine in machines
            if machine.max_sessions is None or counts[machine.pk] < machine.max_sessions
        ),
        key=burden,
        default=None,
    )
