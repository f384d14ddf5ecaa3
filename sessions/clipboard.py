"""Putting a pasted or dropped file into a session's workspace, where git will not see it."""

import mimetypes
import re
import time
from io import BytesIO

from django.db import transaction

from admin_policy.errors import BadInput, TooLarge, Unavailable
from admin_policy.json_api import Shape
from admin_policy.models import User
from sessions import errands
from sessions.actions import log_event
from sessions.host.errands import MB
from sessions.models import Session
from sessions.wire.packets import memory_file
from sessions.wire.places import WORKSPACE

MAX_BYTES = 10 * MB
FOLDER = f"{WORKSPACE}/.crabbox/clipboard"
SAVE = 'mkdir -p "$1" && echo "*" > "$1/.gitignore" && cat > "$1/$2"'


class Pasted(Shape):
    path: str
    name: str
    media_type: str
    byte_count: int


def paste(session: Session, content: bytes, *, name: str, media_type: str, actor: User) -> Pasted:
    if not session.is_sandboxed:
        raise Unavailable("files can be pasted only into the built-in sandbox")
    if not content:
        raise BadInput("the file is empty")
    if len(content) > MAX_BYTES:
        raise TooLarge(f"the file is larger than the limit of {MAX_BYTES // MB} MiB")
    media_type = media_type[:100] or "application/octet-stream"
    # Its path is typed into the terminal, so it has nothing that a shell would act on.
    name = re.sub(r"[^\w.-]+", "-", re.split(r"[/\\]", name)[-1])[-50:].strip("-.") or "clipboard"
    if "." not in name:
        name += mimetypes.guess_extension(media_type) or ""
    saved_as = f"{time.time_ns() // 1000}-{name}"
    argv = ["/bin/sh", "-c", SAVE, "sh", FOLDER, saved_as]
    errands.run(session, argv, source=memory_file(content), output=BytesIO()).check("saving it")
    with transaction.atomic():
        log_event(session, f"{name} pasted into the workspace", actor=actor)
    return Pasted(
        path=f"{FOLDER}/{saved_as}", name=name, media_type=media_type, byte_count=len(content)
    )
