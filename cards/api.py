from ninja import Status

from admin_policy.inputs import clean_choice
from admin_policy.json_api import OkOut, api_router
from admin_policy.models import Role
from admin_policy.paging import older_than, one_page
from admin_policy.signin.requests import SignedInRequest
from cards import actions, editing, images, reviewing, sources
from cards.access import access_card
from cards.models import Card, Lane
from cards.modes.display import work_of_attempt
from cards.schemas.cards import CardEnvelope, CardOut, CardPage, CreatedOut, for_listing
from cards.schemas.changes import ChangesOut
from cards.schemas.requests import CardActionIn, CardIn, CommentIn, NewCardIn
from cards.schemas.runs import RunOut, RunsOut, usage_of

router = api_router("cards")


@router.get("", response=CardPage)
def list_cards(
    request: SignedInRequest, before: str = "", q: str = "", lane: str = "", archived: bool = True
) -> CardPage:
    found = Card.objects.visible_to(request.user)
    if q:  # On its own, the search reads only the board's index.
        found = Card.objects.filter(pk__in=found.matching(q).values("pk"))
    if lane:
        found = found.filter(lane=clean_choice(lane, "lane", Lane.values))
    if not archived:
        found = found.filter(archived_at=None)
    cards, more = one_page(for_listing(found.filter(older_than(Card, before))))
    return CardPage(cards=CardOut.many(cards), next=more)


@router.post("", response={201: CardEnvelope})
def create_card(request: SignedInRequest, body: NewCardIn) -> Status[CardEnvelope]:
    fields = body.model_dump(exclude={"number"})
    if body.number:
        card = sources.card_from_number(body.number, actor=request.user, **fields)
    else:
        card = editing.create_card(actor=request.user, **fields)
    return Status(201, CardEnvelope(card=CardOut.fresh(card)))


@router.get("/{key}", response=CardEnvelope)
def get_card(request: SignedInRequest, key: str) -> CardEnvelope:
    return CardEnvelope(card=CardOut.fresh(access_card(request.user, key)))


@router.patch("/{key}", response=CardEnvelope)
def edit_card(request: SignedInRequest, key: str, body: CardIn) -> CardEnvelope:
    card = access_card(request.user, key, need=Role.MAINTAINER)
    editing.edit_card(card, actor=request.user, **body.model_dump(exclude_unset=True))
    return CardEnvelope(card=CardOut.fresh(card))


@router.post("/{key}/actions", response=CardEnvelope)
def act_on_card(request: SignedInRequest, key: str, body: CardActionIn) -> CardEnvelope:
    """`start`, `stop`, `retry`, `follow_up`, `withdraw`, `takeover`, `hand_back`, `approve`,
    `move`, `advance`, `pulse`, `stall`, `archive`, `unarchive`,
    `mark_reviewed`, `watch`, `attach`, `allow`, `add_tools`, `run_workflow`, `create_cards`,
    or one of the card's `modeState.steps`."""
    ask = actions.Ask(
        request.user, body.message, body.lane, body.commit, body.choice, body.workflow
    )
    return CardEnvelope(card=CardOut.fresh(actions.perform(body.action, key, ask)))


@router.get("/{key}/runs", response=RunsOut)
def list_runs(request: SignedInRequest, key: str) -> RunsOut:
    runs = access_card(request.user, key).runs.select_related("session", "workspace__delivery")
    whole = [
        RunOut.of(run, run.summary).model_copy(update={"usage": usage_of(run)})
        for run in runs.filter(step=0).order_by("-attempt")
    ]
    return RunsOut(runs=whole)


@router.get("/{key}/changes", response=ChangesOut)
def get_changes(request: SignedInRequest, key: str, attempt: int | None = None) -> ChangesOut:
    """The card's, or those of one attempt of its best of N."""
    card = access_card(request.user, key)
    return ChangesOut.whole(card.work if attempt is None else work_of_attempt(card, attempt))


@router.delete("/{key}", response=OkOut)
def delete_card(request: SignedInRequest, key: str) -> OkOut:
    editing.delete_card(access_card(request.user, key, need=Role.MAINTAINER), actor=request.user)
    return OkOut()


@router.post("/{key}/images", response={201: CreatedOut})
def attach_image(request: SignedInRequest, key: str) -> Status[CreatedOut]:
    """The body is the image itself."""
    card = access_card(request.user, key, need=Role.MAINTAINER)
    return Status(201, CreatedOut(id=images.attach(card, request.body, actor=request.user).pk))


@router.post("/{key}/comments", response={201: CreatedOut})
def add_comment(request: SignedInRequest, key: str, body: CommentIn) -> Status[CreatedOut]:
    """A draft. The next `follow_up` sends all of yours."""
    card = access_card(request.user, key, need=Role.MAINTAINER)
    comment = reviewing.add_comment(card, actor=request.user, **body.model_dump())
    return Status(201, CreatedOut(id=comment.pk))
