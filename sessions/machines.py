"""A machine's place in the fleet: joining it, being heard, being lost, and leaving."""

from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.db.models import Max
from django.db.models.functions import Now
from django.db.models.signals import post_save
from django.dispatch import receiver
from django.utils.crypto import salted_hmac

from admin_policy import shared_secrets
from admin_policy.audit import record_audit
from admin_policy.encryption import seal
from admin_policy.errors import BadInput, Conflict
from admin_policy.models import Repo, Role, User
from sessions import moving, placement
from sessions.actions import log_event, sync_on_commit
from sessions.host import disk, switchboard
from sessions.models import Backend, Machine, SavedWork, Session, Status, Workspace
from sessions.models.machines import LOST_AFTER
from sessions.reconciling import hosted
from sessions.reports import DISK_IS_FULL, note_holdup
from sessions.wire.reports import Load

STORAGE = "CRABFLEET_STORAGE_URL"


@transaction.atomic
def enrol() -> list[str]:
    """Record this machine as it starts. Returns the settings in which others differ from it."""
    machine, data = placement.here(), settings.DATA_DIR
    heard = Machine.objects.exclude(heard_at=None).exclude(pk__in=Machine.objects.silent())
    others = heard.exclude(pk=machine.pk)
    if machine.address not in ("", settings.MACHINE_ADDRESS) and machine in heard:
        raise Conflict(
            f"This data directory was in use at {machine.address} a moment ago. Each machine needs "
            "a directory of its own. If this one has only changed its address, wait 20 seconds."
        )
    if others and not (settings.MACHINE_ADDRESS and all(each.address for each in others)):
        raise Conflict(
            f"{others[0]} uses this database too. For machines to work together, start each of "
            "them with --address."
        )
    if settings.MACHINE_ADDRESS:
        shared_secrets.exchange()
    if settings.MACHINE_ADDRESS and not machine.address:
        saved_here = SavedWork.objects.filter(session__machine=machine)
        machine.work_to_copy = saved_here.aggregate(last=Max("pk", default=0))["last"]
    machine.name, machine.address = settings.MACHINE_NAME, settings.MACHINE_ADDRESS
    machine.runs_sandboxes = settings.RUNS_SANDBOXES
    machine.certificate = switchboard.authority_of(data).certificate if machine.address else ""
    machine.sealed_token = seal(switchboard.token_of(data)) if machine.address else ""
    machine.fingerprints = {
        name: salted_hmac(name, value, data.secret("secret-key"), algorithm="sha256").hexdigest()
        for name, value in settings.SHARED_VARIABLES.items()
    }
    differences = sorted({name for other in others for name in differing(machine, other)})
    if STORAGE in differences:
        raise Conflict(f"{STORAGE} must be the same here as on the other machines.")
    machine.save()
    for repo in Repo.objects.exclude(pk__in=Machine.local_repos.through.objects.values("repo")):
        if repo.is_local and Path(repo.clone_url).exists():
            machine.local_repos.add(repo)  # They were its own before it was forgotten.
    return differences


def differing(one: Machine, other: Machine) -> set[str]:
    return {name for name, _ in one.fingerprints.items() ^ other.fingerprints.items()}


def note_heartbeat(load: Load) -> list[str]:
    """Returns the sessions that await a step by this host, in case its nudge was lost."""
    row = Machine.objects.filter(pk=settings.MACHINE_ID)
    # If it was forgotten and is back, `placement.here` may already have made it a bare row.
    if not row.filter(address=settings.MACHINE_ADDRESS).exists():
        enrol()
    elif settings.MACHINE_ADDRESS:
        shared_secrets.exchange()
    (row.silent() | row.filter(heard_since=None)).update(heard_since=Now())
    row.update(heard_at=Now(), **load.model_dump())
    if row.filter(is_lost=True).exists():
        _set_lost(row.get(), False)
    if load.disk_free_mb << 20 < disk.ENOUGH_BYTES:
        note_holdup(Session.objects.filter(machine=settings.MACHINE_ID), DISK_IS_FULL)
    place_waiting()
    changing = hosted().filter(status__in=[Status.PROVISIONING, Status.STOPPING])
    mine = changing.filter(machine=settings.MACHINE_ID).values_list("pk", flat=True)
    return [Session.key_for(pk) for pk in mine]


def place_waiting() -> None:
    """Every heartbeat comes here, so a long queue must not cost a transaction for each."""
    waiting = hosted().filter(machine=None).order_by("pk")
    hopeful = waiting.exclude(workspace__machine__is_lost=True)
    no_room = set()
    for pk, *needs in hopeful.values_list("pk", "backend", "workspace__repo", "workspace__machine"):
        if tuple(needs) in no_room:
            continue
        with transaction.atomic():
            if session := waiting.filter(pk=pk).with_related().first():
                sync_on_commit(session)
                if session.machine is None:
                    no_room.add(tuple(needs))


def note_lost_machines() -> None:
    """Only one that has been heard for a while can judge: the silence may be the database's."""
    silent = Machine.objects.silent()
    just_back = Machine.objects.filter(heard_since__gt=Now() - LOST_AFTER / 2)
    if not (silent | just_back).filter(pk=settings.MACHINE_ID).exists():
        for machine in silent.filter(is_lost=False):
            _set_lost(machine, True)


@transaction.atomic
def _set_lost(machine: Machine, is_lost: bool) -> None:
    row = Machine.objects.filter(pk=machine.pk, is_lost=not is_lost)
    if not (row.silent() if is_lost else row).update(is_lost=is_lost):
        return
    record_audit("machine.lost" if is_lost else "machine.back", actor=None, target=machine)
    sessions = machine.sessions.unfinished()
    sessions.update(unreachable=is_lost)
    for session in sessions.with_related():
        log_event(session, f"its machine, {machine}, is {'unreachable' if is_lost else 'back'}")
        sync_on_commit(session)


@transaction.atomic
def set_draining(machine: Machine, is_draining: bool, *, actor: User) -> None:
    """Its sessions go on to their ends. What follows them starts on other machines."""
    actor.require_role(Role.OWNER)
    Machine.objects.filter(pk=machine.pk).update(is_draining=is_draining)
    record_audit(f"machine.{'drained' if is_draining else 'resumed'}", actor=actor, target=machine)


@transaction.atomic
def evacuate(machine: Machine, *, actor: User) -> None:
    """Stop waiting for a lost machine."""
    actor.require_role(Role.OWNER)
    if not Machine.objects.filter(pk=machine.pk, is_lost=True).exists():
        raise BadInput("it is reachable; drain it, and its sessions can finish")
    record_audit("machine.evacuated", actor=actor, target=machine)
    in_use = Workspace.objects.filter(pk__in=Session.objects.unfinished().values("workspace"))
    for workspace in in_use.filter(machine=machine).exclude(repo__in=machine.local_repos.all()):
        moving.move(workspace, actor=actor)
    # A terminal that runs elsewhere only needs another keeper.
    relayed = machine.sessions.unfinished().exclude(backend=Backend.SANDBOX)
    relayed.update(machine=None, unreachable=False)
    transaction.on_commit(place_waiting, robust=True)


@transaction.atomic
def forget(machine: Machine, *, actor: User) -> None:
    """Its workspaces go on from their saved work, whenever they are next used."""
    evacuate(machine, actor=actor)
    for workspace in Workspace.objects.filter(machine=machine):
        moving.move(workspace, actor=actor)
    record_audit("machine.forgotten", actor=actor, target=machine)
    machine.delete()


@receiver(post_save, sender=Repo)
def note_local_repo(instance: Repo, **kwargs: object) -> None:
    if instance.is_local and not Machine.objects.filter(local_repos=instance).exists():
        placement.here().local_repos.add(instance)
