"""A repo's tools and its TICK health, as `crab` finds them in a session's sandbox."""

import shlex
from contextlib import suppress
from io import BytesIO
from typing import TypeVar

from django.db import transaction
from pydantic import TypeAdapter, ValidationError

from admin_policy.errors import BadInput, Unavailable
from admin_policy.inputs import clean_line
from admin_policy.models import User
from admin_policy.text import one_line
from sessions import errands
from sessions.actions import log_event
from sessions.host.errands import MB
from sessions.manifests.replies import Failure, Status, ToolResult
from sessions.models import Session
from sessions.wire.places import GUEST

TOOL_SECONDS = 60

Reply = TypeVar("Reply")


def overview(session: Session) -> Status:
    return _crab(session, Status, "status")


def run_tool(
    session: Session, name: str | None, arguments: str | None, *, actor: User
) -> ToolResult:
    name = clean_line(name, "tool", 200, required=True)
    try:
        words = shlex.split(clean_line(arguments, "arguments", 2000))
    except ValueError as error:
        raise BadInput(f"the arguments cannot be read: {str(error).lower()}") from None
    result = _crab(session, ToolResult, "tool", f"--timeout={TOOL_SECONDS}", name, "--", *words)
    with transaction.atomic():
        log_event(session, f"ran the tool {name}: status {result.exit_code}", actor=actor)
    return result


def _crab(session: Session, shape: type[Reply], *words: str) -> Reply:
    output = BytesIO()
    command = [f"{GUEST}/bin/crab", "--json", *words]
    errand = errands.run(session, command, output=output, seconds=TOOL_SECONDS + 15, limit=16 * MB)
    try:
        return TypeAdapter(shape).validate_json(output.getvalue())
    except ValidationError:
        with suppress(ValidationError):
            failure = TypeAdapter(Failure).validate_json(output.getvalue())
            raise BadInput(one_line(failure.error, 500)) from None
        errand.check("crab")
        raise Unavailable("crab's answer could not be read") from None
