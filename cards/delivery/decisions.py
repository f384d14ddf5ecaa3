"""The next step for a delivery, from how things stand. It calls outside: hold no transaction."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.utils import timezone

from admin_policy.github.client import Denied, GitHub, TokenRevoked
from admin_policy.models import Policy
from admin_policy.repos import github_token
from cards.delivery.code_hosts import CodeHost, Obstacle
from cards.delivery.merging import DISABLED, towards_merge
from cards.delivery.on_github import OnGitHub
from cards.delivery.plain_git import PlainGit
from cards.delivery.steps import Step
from cards.models import Card, Delivery
from sessions.models import SavedWork


@contextmanager
def code_host(card: Card, delivery: Delivery, work: SavedWork) -> Iterator[CodeHost]:
    token, whose = github_token(card.repo, card.owner)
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
        if (proposal := proposal or host.proposal()) is None:
            return Step("delivered")  # There was nothing to push.
        if proposal.state != "open":
            return Step(proposal.state)
        return towards_merge(host, proposal, card, delivery, work)


def reason_not_to_push(card: Card, delivery: Delivery, work: SavedWork) -> str:
    if not (card.repo.enabled and card.owner.is_active and card.owner.is_maintainer):
        return "its repo is disabled, or its owner is no longer a maintainer"
    if delivery.has_approval_for(work):
        return ""
    if not card.merges:
        return "it waits for your approval"
    if work.touches_ci:
        return "it changes CI configuration, which goes upstream only once you approve"
    return ""
