"""The next step for a delivery, from how things stand. It calls outside: hold no transaction."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from admin_policy.github.client import Denied, GitHub, TokenRevoked
from admin_policy.models import Policy
from admin_policy.repos import github_token
from cards.delivery.code_hosts import Check, CodeHost, Finding, Obstacle, Proposal
from cards.delivery.on_github import OnGitHub
from cards.delivery.plain_git import PlainGit
from cards.models import Card, Delivery, MergeTurn
from sessions.models import SavedWork

DISABLED = "merging is disabled here; approve to finish the card"
WAITING_FOR_CHECKS = "waiting for checks"
TURN = timedelta(minutes=2)
# In polls: how long GitHub gets to notice a push, CI to announce itself, and a check to finish.
HEAD_PATIENCE, CI_PATIENCE, CHECK_PATIENCE = 3, 10, 240


@dataclass(frozen=True)
class Step:
    kind: Literal["nothing", "wait", "block", "repair", "delivered", "merged", "closed", "reopened"]
    reason: str = ""
    findings: list[Finding] = field(default_factory=list)


def polls(count: float) -> timedelta:
    return timedelta(seconds=settings.POLL_SECONDS * count)


@contextmanager
def code_host(card: Card, delivery: Delivery, work: SavedWork) -> Iterator[CodeHost]:
    token, whose = github_token(card.repo, card.owner) if card.repo.github_name else ("", "")
    if not token:
        if delivery.workspace.start_ref or (card.repo.github_name and card.merges):
            raise Obstacle("this needs a GitHub token: sign in with GitHub, or set GITHUB_TOKEN")
        yield PlainGit(card, delivery, work)
        return
    Delivery.objects.filter(pk=delivery.pk).update(called_as=whose)
    try:
        with GitHub(token) as github:
            yield OnGitHub(card, delivery, work, github, token)
    except TokenRevoked as error:
        raise Obstacle(f"GitHub no longer accepts {whose} token") from error
    except Denied as error:
        raise Obstacle(f"GitHub refused {whose} token: {error}") from error


def next_step(card: Card, delivery: Delivery, work: SavedWork) -> Step:
    with code_host(card, delivery, work) as host:
        proposal = host.proposal()
        if proposal and proposal.state != "open":
            # Later work needs a new pull request, but only a person can want one.
            asked = delivery.outlives_pull or delivery.has_approval_for(work)
            later_work = delivery.is_wanted and work.needs_pushing
            if not (asked and later_work) or delivery.workspace.start_ref:
                return Step(proposal.state)
            delivery.record(pull_number=None, pull_url="", described_commit="", outlives_pull=False)
        if not delivery.is_wanted:
            return Step("reopened" if delivery.state == Delivery.State.CLOSED else "nothing")
        if reason := reason_not_to_push(card, delivery, work):
            return Step("block", reason)
        if work.needs_pushing or not delivery.pushed_at:
            delivery.record(pushed_at=timezone.now(), checks_changed_at=None, checks=[])
            proposal = None
        host.push()
        host.propose()
        if not card.merges:
            return Step("delivered")
        if Policy.current().merge == Policy.Merge.DISABLED:
            approved = delivery.has_approval_for(work)
            return Step("delivered") if approved else Step("block", DISABLED)
        return _towards_merge(host, proposal or host.proposal(), card, delivery, work)


def reason_not_to_push(card: Card, delivery: Delivery, work: SavedWork) -> str:
    if not (card.repo.enabled and card.owner.is_active and card.owner.is_maintainer):
        return "its repo is disabled, or its owner is no longer a maintainer"
    if delivery.has_approval_for(work):
        return ""
    if not card.merges:
        return "it waits for your approval"
    return (
        "it changes CI configuration, which goes upstream only once you approve"
        if work.touches_ci
        else ""
    )


def _towards_merge(
    host: CodeHost, proposal: Proposal | None, card: Card, delivery: Delivery, work: SavedWork
) -> Step:
    commit, target = work.head_commit, delivery.workspace.base_branch
    if proposal is None:
        return Step("delivered")  # There was nothing to push.
    if proposal.state != "open":
        return Step(proposal.state)
    if proposal.head != commit:
        if _is_within(delivery.pushed_at, polls(HEAD_PATIENCE)):
            return Step("wait", "waiting for GitHub to notice the push")
        return Step(
            "block", "someone else has pushed to the branch; ask the agent to fetch and merge that"
        )

    checks, feedback = host.checks(), host.feedback()
    shown = [{name: asdict(check)[name] for name in ("name", "state", "url")} for check in checks]
    if shown != delivery.checks:
        delivery.record(checks=shown, checks_changed_at=timezone.now())
    states = {check.state for check in checks}
    fixes = card.policy == Card.Policy.FIX_UNTIL_GREEN_AND_MERGE
    heeds_comments = fixes and not delivery.has_approval_for(work)  # An approval overrules them.
    findings = [
        each for each in feedback.comments if heeds_comments and each.key not in delivery.reported
    ]
    if proposal.conflicts or proposal.behind:
        problem = f"it conflicts with {target}" if proposal.conflicts else f"it is behind {target}"
        findings.append(
            Finding(
                f"merge:{commit}",
                problem,
                f"Run `git fetch origin`, merge origin/{target}, and resolve any conflicts.",
            )
        )
    # All of a commit's failures go in one message, so the checks that remain are waited for.
    if "failed" in states and ("pending" not in states or findings):
        findings.append(_failed_checks(host, checks, delivery, commit, with_logs=fixes))
    if findings:
        return Step(
            "repair" if fixes else "block", "; ".join(each.title for each in findings), findings
        )

    if "pending" in states or proposal.conflicts is None:
        if _is_within(delivery.checks_changed_at or delivery.pushed_at, polls(CHECK_PATIENCE)):
            return Step("wait", WAITING_FOR_CHECKS)
        return Step("block", "its checks have made no progress for a long time")
    if "passed" not in states:
        if host.settles and _is_within(delivery.pushed_at, polls(CI_PATIENCE)):
            return Step("wait", "waiting for checks to start")
        advice = "" if host.settles else "; name some under validation.required in CRABBOX.md"
        return Step("block", f"a merge needs a check that has passed, and there is none{advice}")
    if feedback.objectors:
        return Step("block", f"{', '.join(feedback.objectors)} asked for changes")
    if reason := _reason_to_ask(delivery, work):
        return Step("block", reason)
    if host.settles and _is_within(delivery.checks_changed_at, polls(0.5)):
        return Step("wait", "checks passed; making sure that no more are coming")
    return _merge_in_turn(host, card, delivery, work)


def _failed_checks(
    host: CodeHost, checks: list[Check], delivery: Delivery, commit: str, *, with_logs: bool
) -> Finding:
    failed, key = [check for check in checks if check.state == "failed"], f"checks:{commit}"
    logged = failed[:5] if with_logs and key not in delivery.reported else []
    logs = "\n\n".join(f"### {check.name}\n{host.log_of(check)}\n{check.url}" for check in logged)
    return Finding(key, f"checks failed: {', '.join(check.name for check in failed)}", logs)


def _reason_to_ask(delivery: Delivery, work: SavedWork) -> str:
    policy = Policy.current().merge
    if policy == Policy.Merge.DISABLED:
        return DISABLED
    if delivery.has_approval_for(work):
        return ""
    if policy == Policy.Merge.MAINTAINERS:
        return "checks passed; a maintainer's approval merges it"
    return (
        "checks passed, but it changes CRABBOX.md; approve to merge it"
        if work.touches_workflow
        else ""
    )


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
        return (
            Step("merged") if host.merge() else Step("wait", "the branch has moved; looking again")
        )
    finally:
        turn.delete()


def _is_within(moment: datetime | None, span: timedelta) -> bool:
    return moment is not None and timezone.now() - moment < span
