"""Checkpoints of a running session's workspace. sessions/guest/checkpoints.py has the format."""

import shutil
import tempfile
import uuid
from io import BytesIO

from django.core.files import File
from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models import QuerySet

from admin_policy.audit import record_audit
from admin_policy.errors import NotFound, TooMany, Unavailable
from admin_policy.inputs import clean_line, whole_number
from admin_policy.models import User
from sessions import errands
from sessions.actions import log_event
from sessions.host.errands import MB
from sessions.models import Checkpoint, Session
from sessions.wire.places import guest_program

LISTED, MAX_CHECKPOINTS = 20, 500
MAX_BYTES, SECONDS = 1024 * MB, 110  # The original's clients wait two minutes.


def checkpoints_of(session: Session) -> QuerySet[Checkpoint]:
    """Those made before it was resumed, too."""
    return Checkpoint.objects.filter(session__workspace=session.workspace_id)


def create(session: Session, *, actor: User, note: str | None = None) -> Checkpoint:
    if checkpoints_of(session).count() >= MAX_CHECKPOINTS:
        raise TooMany(f"this workspace has {MAX_CHECKPOINTS} checkpoints; delete some first")
    return _save(session, actor, clean_line(note, "note", 200))


def restore(session: Session, key: str, *, actor: User) -> Checkpoint:
    """The present state is saved first, so a restore can be undone."""
    checkpoint = _find(session, key)
    with tempfile.TemporaryFile() as bundle:
        try:
            with default_storage.open(checkpoint.stored_as) as stored:
                shutil.copyfileobj(stored, bundle)
        except FileNotFoundError:
            raise Unavailable(f"{checkpoint} is missing from storage") from None
        _save(session, actor, f"Before restoring {checkpoint}")
        argv = guest_program("checkpoints", "restore")
        done = errands.run(session, argv, source=bundle, output=BytesIO(), seconds=SECONDS)
    done.check("the restore")
    with transaction.atomic():
        log_event(session, f"checkpoint {checkpoint} restored", actor=actor)
        record_audit("checkpoint.restored", actor=actor, target=session, detail=checkpoint.key)
    return checkpoint


def delete(session: Session, key: str, *, actor: User) -> None:
    checkpoint = _find(session, key)
    default_storage.delete(checkpoint.stored_as)
    with transaction.atomic():
        record_audit("checkpoint.deleted", actor=actor, target=session, detail=checkpoint.key)
        checkpoint.delete()


def _find(session: Session, key: str) -> Checkpoint:
    pk = whole_number(key.strip().lower().removeprefix("cp-"))
    if checkpoint := checkpoints_of(session).filter(pk=pk).first():
        return checkpoint
    raise NotFound("checkpoint not found")


def _save(session: Session, actor: User, note: str) -> Checkpoint:
    with tempfile.TemporaryFile() as bundle:
        argv = guest_program("checkpoints", "create")
        errands.run(session, argv, output=bundle, seconds=SECONDS, limit=MAX_BYTES).check(
            "the checkpoint"
        )
        content = File(bundle)
        name = default_storage.save(
            session.stored_as(f"checkpoints/{uuid.uuid4()}.bundle"), content
        )
        size = content.size
    with transaction.atomic():
        checkpoint = session.checkpoints.create(stored_as=name, note=note, size=size)
        log_event(session, f"checkpoint {checkpoint} created", actor=actor)
        record_audit("checkpoint.created", actor=actor, target=session, detail=checkpoint.key)
    return checkpoint
