from collections import defaultdict

from admin_policy.pages import Standing
from sessions.models import Session, Status

STANDINGS = {
    Status.PROVISIONING: Standing("Starting", "waiting"),
    Status.PENDING_ADAPTER: Standing("Needs set-up", "needs-you"),
    Status.STOPPING: Standing("Stopping", "waiting"),
    Status.STOPPED: Standing("Ended", "ended"),
    Status.EXPIRED: Standing("Expired", "ended"),
    Status.FAILED: Standing("Failed", "bad"),
}
ACTIVITIES = {
    "needs_input": Standing("Needs input", "needs-you"),
    "paused": Standing("Paused", "waiting"),
}
UNREACHABLE = Standing("Unreachable", "needs-you")
PHASES = {
    "setting_up": Standing("Setting up", "working"),
    "checking": Standing("Checking", "working"),
}


def session_standing(session: Session) -> Standing:
    if session.unreachable:
        return UNREACHABLE
    if not session.is_live:
        return STANDINGS[Status(session.status)]
    if session.control_requested_by_id:
        return Standing("Control asked", "needs-you")
    if session.expiring:
        return Standing("Ending soon", "needs-you")
    if session.activity in ACTIVITIES:
        return ACTIVITIES[session.activity]
    if session.phase in PHASES:
        return PHASES[session.phase]
    if session.is_taken_over:
        return Standing("Taken over", "needs-you")
    if session.quiet:
        return Standing("Gone quiet", "needs-you")
    return (
        Standing("Working", "working")
        if session.activity == "working"
        else Standing("Idle", "good")
    )


def in_tree_order(sessions: list[Session]) -> list[tuple[Session, int]]:
    """Each with its depth, and its children just after it."""
    listed, children = {each.pk for each in sessions}, defaultdict(list)
    for session in sessions:
        children[session.parent_id if session.parent_id in listed else None].append(session)
    ordered, waiting = [], [(each, 0) for each in reversed(children[None])]
    while waiting:
        ordered.append(waiting.pop())
        session, depth = ordered[-1]
        waiting += [(child, depth + 1) for child in children[session.pk]]
    return ordered
