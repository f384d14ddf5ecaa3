"""What a mode is, and what it can call on. The docstrings are the contract.

Whatever changes something expects a transaction in which the card is locked.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import Max, QuerySet

from admin_policy.errors import BadInput
from admin_policy.text import one_line, sections
from cards import scheduler
from cards.delivery import flow
from cards.history import log_event, put_in_lane
from cards.launching import new_workspace
from cards.models import Card, Lane, ModeRun, Run, RunStatus, Turn
from cards.modes.options import Options, Role
from sessions.models import SavedWork, Workspace

State = ModeRun.State
REPEATED = ("round", "seat", "kind", "access", "message", "sources", "checks", "measure")


class Said(NamedTuple):
    """What a person sent with a step."""

    message: str
    choice: int | None

    def words(self) -> str:
        if not self.message:
            raise BadInput("message is required")
        return self.message


def source(work: SavedWork | None, name: str = "") -> dict[str, str]:
    """Where a turn starts, or something that it merges. With no work, the base commit."""
    workspace, commit = (str(work.session.workspace_id), work.head_commit) if work else ("", "")
    return {"workspace": workspace, "commit": commit, "name": name}


class Mode(ABC):
    """When a batch of `kind` has ended, `after_<kind>(turns)` is called. A step is `on_<name>`."""

    tries = 1
    """How many times in a row a turn may fail before the mode hears of it."""

    def __init__(self, card: Card) -> None:
        assert card.mode_run
        self.card, self.run = card, card.mode_run
        self.options = Options.model_validate(card.options)

    @abstractmethod
    def begin(self) -> None:
        """Ask for the first batch."""

    @abstractmethod
    def briefing(self, seat: str) -> str:
        """What a seat is told when it has no conversation yet."""

    @abstractmethod
    def steps(self) -> list[str]:
        """What a person can do now, besides resuming."""

    @abstractmethod
    def details(self) -> dict[str, Any]:
        """Its own fields of ModeStateOut."""

    def read(self, turn: Turn) -> Any:
        """The answer in a finished turn's reply, as JSON. Raises Malformed."""
        return None

    def follow_up_step(self) -> str:
        """The step that a follow-up stands for. With none, it goes to the result's own agent."""
        return "message"

    def doubts(self) -> list[str]:
        """For the closing account."""
        return [] if self.run.state == State.SUCCEEDED else [self.run.note]

    def checks(self) -> list[str] | None:
        """What any work on its result has to pass. None is the repo's own validation."""
        return None

    def role(self, seat: str) -> Role:
        named = self.options.named(seat)
        agent = named.agent or self.card.agent
        model = named.model or (self.card.model if agent == self.card.agent else "")
        return named.model_copy(update={"agent": agent, "model": model})

    def turns(self, **where: Any) -> QuerySet[Turn]:
        current = self.run.turns.filter(replaced=False, **where)
        return current.select_related("session__saved_work").order_by("id")

    def latest_work(self, **where: Any) -> SavedWork | None:
        saved = self.run.turns.filter(session__saved_work__isnull=False, **where)
        turn = saved.exclude(session__abandoned=True).order_by("id").last()
        return turn.work if turn else None

    def was_built_on(self) -> bool:
        """A follow-up, a repair or a workflow has added to its result since it came to rest."""
        work = None if self.card.is_conducted else self.card.work
        return bool(work and not self.run.turns.filter(session=work.session_id).exists())

    def has_news(self) -> bool:
        return self.run.remarks.filter(seat="", heard=False).exists()

    def news(self) -> str:
        """What people have said since an agent was last told."""
        unheard = self.run.remarks.filter(seat="", heard=False)
        texts = [remark.text for remark in unheard]
        unheard.update(heard=True)
        return sections("## From the person", *texts) if texts else ""

    def chat_so_far(self) -> str:
        """For a seat that talks with the person, and has lost its conversation."""
        chat = sections(*map(str, self.run.remarks.filter(heard=True)))
        return chat and sections("## So far", chat)

    def open_batch(self, note: str) -> None:
        self.run.batch += 1
        self._go_to_work(note)

    def ask(
        self,
        seat: str,
        kind: str,
        access: Turn.Access,
        message: str = "",
        *,
        sources: Sequence[dict[str, str]] = (),
        checks: Sequence[str] | None = (),
        measure: str = "",
    ) -> None:
        """Add a turn to the open batch. With no sources, its workspace stays as it is."""
        self._add_turn(
            round=self.run.round,
            seat=seat,
            kind=kind,
            access=access,
            message=message,
            sources=list(sources),
            checks=None if checks is None else list(checks),
            measure=measure,
        )

    def ask_again(self, turn: Turn, preface: str, not_before: datetime | None = None) -> None:
        turn.replaced = True
        turn.save(update_fields=["replaced"])
        same = {name: getattr(turn, name) for name in REPEATED}
        self._add_turn(**same, preface=preface, not_before=not_before)

    def unfinished_turns(self) -> list[Turn]:
        return [turn for turn in self.turns(batch=self.run.batch) if not turn.finished]

    def can_resume(self) -> bool:
        return self.run.state in (State.STOPPED, State.FAILED)

    def on_resume(self, said: Said) -> None:
        self._go_to_work("Going on where it left off.")
        for turn in self.unfinished_turns():
            self.ask_again(turn, scheduler.CARRY_ON)

    def on_message(self, said: Said) -> None:
        self.run.remarks.create(text=said.words())

    def rest(self, state: State, note: str, *, deliver: bool = False) -> None:
        """Hand the card to a person. With `deliver`, its policy decides what happens next."""
        card, failed = self.card, state == State.FAILED
        if not card.active_run:
            scheduler.reopen_lead(card)
        self.present(state, note)
        assert card.run
        changed = Run.Outcome.CHANGED if card.has_changes else Run.Outcome.NO_CHANGE
        card.run.outcome = Run.Outcome.FAILED if failed else changed
        status = RunStatus.FAILED if failed else RunStatus.REVIEW
        scheduler.close_run(card, status, error=self.run.note if failed else "")
        if deliver:
            flow.after_run(card)
        else:
            put_in_lane(card, Lane.REVIEW)

    def present(self, state: State, note: str) -> None:
        """Make the result the card's work, for review, delivery and repair."""
        card, work = self.card, self.run.result
        self._record(state, note)
        assert card.run
        card.run.workspace = work.session.workspace if work else None
        card.run.summary, card.work = self.run.note, work
        card.run.save(update_fields=["workspace", "summary"])
        card.save(update_fields=["work"])

    def _go_to_work(self, note: str) -> None:
        self._record(State.WORKING, note)
        if not self.card.active_run:
            scheduler.reopen_lead(self.card)
            put_in_lane(self.card, Lane.RUNNING)

    def _record(self, state: State, note: str) -> None:
        self.run.state, self.run.note = state, one_line(note, 2000)
        self.run.save()
        log_event(self.card, self.run.note)

    def _add_turn(self, **fields: Any) -> None:
        lead = self.card.run
        assert lead
        Turn.objects.create(
            card=self.card,
            attempt=lead.attempt,
            step=self.card.runs.aggregate(last=Max("step"))["last"] + 1,
            runtime=lead.runtime,
            selection_reason=lead.selection_reason,
            mode_run=self.run,
            batch=self.run.batch,
            workspace=self._workspace_of(fields["seat"]),
            **fields,
        )

    def _workspace_of(self, seat: str) -> Workspace:
        last = self.run.turns.filter(seat=seat).order_by("id").last()
        if last and last.workspace and not last.workspace.removal:
            return last.workspace
        earlier = self.card.runs.filter(id__lt=self.run.lead_id, session__isnull=False).exists()
        return new_workspace(self.card, seat=seat, again=earlier)
