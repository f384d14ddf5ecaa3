"""What stands between a pushed commit and its merge. It calls outside: hold no transaction."""

from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from admin_policy.models import Policy
from admin_policy.text import sections
from cards.delivery.code_hosts import (
    Check,
    CheckState,
    CodeHost,
    Finding,
    Proposal,
    titles_of,
)
from cards.delivery.steps import WAITING_FOR_CHECKS, Step, polls
from cards.models import Card, Delivery, MergeTurn
from sessions.models import SavedWork

DISABLED = "merging is disabled here; approve to finish the card"
TURN = timedelta(minutes=2)
# In polls: how long GitHub gets to notice a push, CI to announce itself, and a check to finish.
HEAD_PATIENCE, CI_PATIENCE, CHECK_PATIENCE = 3, 10, 240


def towards_merge(
    host: CodeHost, proposal: Proposal, card: Card, delivery: Delivery, work: SavedWork
) -> Step:
    if proposal.head != work.head_commit:
        if _is_within(delivery.pushed_at, polls(HEAD_PATIENCE)):
            return Step("wait", "waiting for GitHub to notice the push")
        return Step(
            "block", "someone else has pushed to the branch; ask the agent to fetch and merge that"
        )

    checks, feedback = host.checks(), host.feedback()
    shown = [{"name": check.name, "state": check.state, "url": check.url} for check in checks]
    if shown != delivery.checks:
        delivery.record(checks=shown, checks_changed_at=timezone.now())
    states = {check.state for check in checks}
    fixes = card.policy == Card.Policy.FIX_UNTIL_GREEN_AND_MERGE
    heeds_comments = fixes and not delivery.has_approval_for(work)  # An approval overrules them.
    findings = [
        each for each in feedback.comments if heeds_comments and each.key not in delivery.reported
    ]
    if proposal.conflicts or proposal.behind:
        findings.append(_out_of_step(proposal, delivery.workspace.base_branch))
    # All of a commit's failures go in one message, so the checks that remain are waited for.
    if "failed" in states and ("pending" not in states or findings):
        findings.append(_failed_checks(host, checks, delivery, proposal.head, with_logs=fixes))
    if findings:
        return Step("repair" if fixes else "block", titles_of(findings), findings)

    if step := _until_green(host, proposal, states, delivery):
        return step
    if feedback.objectors:
        return Step("block", f"{', '.join(feedback.objectors)} asked for changes")
    if reason := _reason_to_ask(delivery, work):
        return Step("block", reason)
    if host.settles and _is_within(delivery.checks_changed_at, polls(0.5)):
        return Step("wait", "checks passed; making sure that no more are coming")
    return _merge_in_turn(host, card, delivery, work)


def _until_green(
    host: CodeHost, proposal: Proposal, states: set[CheckState], delivery: Delivery
) -> Step | None:
    if "pending" in states or proposal.conflicts is None:
        if _is_within(delivery.checks_changed_at or delivery.pushed_at, polls(CHECK_PATIENCE)):
            return Step("wait", WAITING_FOR_CHECKS)
        return Step("block", "its checks have made no progress for a long time")
    if "passed" in states:
        return None
    if host.settles and _is_within(delivery.pushed_at, polls(CI_PATIENCE)):
        return Step("wait", "waiting for checks to start")
    advice = "" if host.settles else "; name some under validation.required in CRABBOX.md"
    return Step("block", f"a merge needs a check that has passed, and there is none{advice}")


def _out_of_step(proposal: Proposal, target: str) -> Finding:
    problem = f"it conflicts with {target}" if proposal.conflicts else f"it is behind {target}"
    remedy = f"Run `git fetch origin`, merge origin/{target}, and resolve any conflicts."
    return Finding(f"merge:{proposal.head}", problem, remedy)


def _failed_checks(
    host: CodeHost, checks: list[Check], delivery: Delivery, commit: str, *, with_logs: bool
) -> Finding:
    failed, key = [check for check in checks if check.state == "failed"], f"checks:{commit}"
    logged = failed[:5] if with_logs and key not in delivery.reported else []
    logs = sections(*(f"### {check.name}\n{host.log_of(check)}\n{check.url}" for check in logged))
    return Finding(key, f"checks failed: {', '.join(check.name for check in failed)}", logs)


def _reason_to_ask(delivery: Delivery, work: SavedWork) -> str:
    policy = Policy.current().merge
    if policy == Policy.Merge.DISABLED:
        return DISABLED
    if delivery.has_approval_for(work):
        return ""
    if policy == Policy.Merge.MAINTAINERS:
        return "checks passed; a maintainer's approval merges it"
    if work.touches_workflow:
        return "checks passed, but it changes CRABBOX.md; approve to merge it"
    return ""


def _merge_in_turn(host: CodeHost, card: Card, delivery: Delivery, work: SavedWork) -> Step:
    branch = {"repo": card.repo, "branch": delivery.workspace.base_branch}
    with transaction.atomic():
        MergeTurn.objects.filter(expires_at__lt=timezone.now(), **branch).delete()
        turn, _ = MergeTurn.objects.get_or_create(
            defaults={"holder": delivery, "expires_at": timezone.now() + TURN}, **branch
        )
        if turn.holder_id != delivery.pk:
            return Step("wait", f"waiting for another merge into {turn.branch}")
    try:
        # The last moment at which a stop, a follow-up or a change of policy can count.
        unchanged = Delivery.objects.filter(
            pk=delivery.pk,
            state=delivery.state,
            card__run=card.run_id,
            card__work=work,
            card__policy=card.policy,
            card__repo__enabled=True,
            approved_commit=delivery.approved_commit,
        )
        if not unchanged.exists() or _reason_to_ask(delivery, work):
            return Step("nothing")
        if host.merge():
            return Step("merged")
        return Step("wait", "the branch has moved; looking again")
    finally:
        turn.delete()


def _is_within(moment: datetime | None, span: timedelta) -> bool:
    return moment is not None and timezone.now() - moment < span
