"""What a person can do to a mode that has begun. Each expects the card to be locked."""

from admin_policy.errors import BadInput
from admin_policy.models import User
from admin_policy.repos import require_enabled
from cards import scheduler
from cards.history import log_event
from cards.models import Card
from cards.modes.base import Mode, Said
from cards.modes.catalogue import mode_of

STEPS = (
    *("message", "resume", "pick", "reject", "approve_plan", "pause"),
    *("answer", "accept_spec", "feedback", "promote", "serve", "stop_serving"),
)


def offered(mode: Mode) -> list[str]:
    if mode.card.active_run and not mode.card.is_conducted:  # Its result is being repaired.
        return []
    return mode.steps() + (["resume"] if mode.can_resume() else [])


def take(name: str, card: Card, said: Said, *, actor: User) -> None:
    if not card.mode_run:
        raise BadInput(f"{name} is for a card whose mode has begun")
    require_enabled(card.repo)
    mode = mode_of(card)
    if name not in (possible := offered(mode)):
        raise BadInput(f"{name} is not possible now. Possible: {', '.join(possible) or 'nothing'}")
    log_event(card, name.replace("_", " "), actor=actor)
    card.deliveries.note_persons_word()
    if not card.is_conducted:  # Follow-ups and repairs have built on its result.
        mode.run.result = card.work or mode.run.result
    getattr(mode, f"on_{name}")(said)
    scheduler.start_queued_runs()
