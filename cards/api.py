from ninja import Status

from admin_policy.json_api import api_router
from admin_policy.models import Role
from admin_policy.paging import page_before
from admin_policy.signin.requests import SignedInRequest
from cards import actions, editing
from cards.access import access_card
from cards.models import Card
from cards.schemas import (
    CardActionIn,
    CardEnvelope,
    CardIn,
    CardOut,
    CardPage,
    RunOut,
    RunsOut,
    for_listing,
)

router = api_router("cards")


@router.get("", response=CardPage)
def list_cards(request: SignedInRequest, before: str = "", q: str = "") -> CardPage:
    cards, more = page_before(
        for_listing(Card.objects.visible_to(request.user).matching(q)), before
    )
    return CardPage(cards=[CardOut.of(card) for card in cards], next=more)


@router.post("", response={201: CardEnvelope})
def create_card(request: SignedInRequest, body: CardIn) -> Status[CardEnvelope]:
    card = editing.create_card(actor=request.user, **body.model_dump())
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
    `move`, `advance`, `pulse`, `stall`, `watch` or `attach`."""
    ask = actions.Ask(request.user, body.message, body.lane, body.commit)
    return CardEnvelope(card=CardOut.fresh(actions.perform(body.action, key, ask)))


@router.get("/{key}/runs", response=RunsOut)
def list_runs(request: SignedInRequest, key: str) -> RunsOut:
    runs = access_card(request.user, key).runs.select_related("session", "workspace")
    return RunsOut(runs=[RunOut.of(run, run.summary) for run in runs.order_by("-attempt")])
