"""A person's review: comments on lines, how far they have read, and clashes with other cards."""

from collections import defaultdict

from django.db import transaction

from admin_policy import feed
from admin_policy.errors import BadInput, NotFound
from admin_policy.inputs import clean_prompt
from admin_policy.models import User
from admin_policy.text import NOT_TEXT, one_line, sections
from cards.models import Card, Lane, LineComment
from sessions.models import ChangedFile, SavedWork

MAX_COMMENTS = 200
MAX_COMMENT = 4000


@transaction.atomic
def add_comment(
    card: Card, *, actor: User, path: str, line: int, removed: bool, quote: str, body: str | None
) -> LineComment:
    body = clean_prompt(body, "the comment", required=True)
    if (
        card.work is None
        or not path
        or len(path) > 4096
        or NOT_TEXT.search(path)
        or not 0 < line < 2**31
    ):
        raise BadInput("a comment needs a file and a line of the card's changes")
    if len(body) > MAX_COMMENT or card.comments.filter(owner=actor).count() >= MAX_COMMENTS:
        raise BadInput(f"a review holds up to {MAX_COMMENTS} comments of {MAX_COMMENT} characters")
    feed.announce(card.key, to=actor.pk)
    place = {"commit": card.work.head_commit, "path": path, "line": line, "removed": removed}
    return card.comments.create(owner=actor, quote=one_line(quote), body=body, **place)


@transaction.atomic
def delete_comment(card: Card, number: int, *, actor: User) -> None:
    if not card.comments.filter(owner=actor, pk=number).delete()[0]:
        raise NotFound("comment not found")
    feed.announce(card.key, to=actor.pk)


def take_comments(card: Card, reviewer: User) -> str:
    """All of a person's comments as one message. They stop being drafts."""
    comments = card.comments.filter(owner=reviewer)
    quoted = [
        f"## {each}{' (a line that you removed)' if each.removed else ''}\n"
        f"> {each.quote}\n\n{each.body}"
        for each in comments
    ]
    comments.delete()
    return sections("Address review comments", *quoted) if quoted else ""


def mark_reviewed(card: Card, reviewer: User) -> None:
    if card.work:
        card.review_marks.update_or_create(reviewer=reviewer, defaults={"work": card.work})


def last_reviewed(card: Card, reviewer: User) -> SavedWork | None:
    """An earlier state of the present work, if this person reviewed one."""
    if card.work is None:
        return None
    marks = card.review_marks.filter(
        reviewer=reviewer, work__session__workspace=card.work.session.workspace_id
    )
    mark = marks.exclude(work__head_commit=card.work.head_commit).select_related("work").first()
    return mark.work if mark else None


def overlaps(user: User, cards: list[Card]) -> dict[int, dict[str, list[str]]]:
    """For each open card, the other open cards that change the same files, with those files."""
    shown = {card.pk for card in cards if card.has_changes and card.lane != Lane.DONE}
    open_cards = Card.objects.visible_to(user).filter(
        archived_at=None, lane__in=[Lane.TODO, Lane.RUNNING, Lane.REVIEW]
    )
    shown_paths = ChangedFile.objects.filter(work__cards__in=shown).values("path")
    rows = (
        open_cards.filter(work__files__path__in=shown_paths)
        .order_by("-work_id")
        .values_list("pk", "repo", "work__files__path")
    )
    changing = defaultdict(list)
    for pk, repo, path in rows[:5000]:
        changing[repo, path].append(pk)
    found: dict[int, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for (_, path), pks in changing.items():
        for pk in shown.intersection(pks):
            for other in [each for each in pks[:6] if each != pk]:
                found[pk][Card.key_for(other)].append(path)
    return {pk: dict(others) for pk, others in found.items()}
