"""Members on their own branches: a plan, then rounds of work, merge and vote."""

from collections import defaultdict
from typing import Any

from admin_policy.text import sections
from cards.delivery import repair
from cards.models import Turn
from cards.modes.base import Mode, Said, State, source
from cards.modes.options import OWN_SEAT, Role
from cards.modes.replies import quoted, tagged_word
from cards.modes.schemas import RoundOut, VoteOut
from sessions.models import SavedWork

BRIEFING = """\
You are {seat}, in a council with {others}. Each member has a checkout of their own. Crabfleet \
merges everyone's work and runs the checks; never push, and merge nothing yourself."""
PLAN = """\
The workspace is read-only for now. Study it, and reply with a short plan that divides the task \
among the members by name, so that no two need the same lines."""
WORK = """\
Your checkout holds all that has been merged. Do your part, and only yours. Where the plans \
disagree about who does what, the first one holds. Reply with what you did."""
RESOLVE = """\
Your work conflicts with what the others have done, and the merge is waiting in your checkout. \
Resolve every conflict, keeping the intent of both sides, and leave no markers."""
VOTE = """\
The workspace is read-only, and holds the merged work: `git diff $CRABFLEET_BASE_COMMIT` shows it. \
Review the others' parts, and name each fault with its file and line. Is the whole task done, and \
done well? End with a line that is exactly `VOTE: YES` or `VOTE: NO`."""


class Council(Mode):
    usual_rounds = 5
    usual_members = {
        "architect": "You care for the design: interfaces, structure, and no more than is needed.",
        "builder": "You write the implementation, and make it work from end to end.",
        "tester": "You write the tests, and look for the inputs that break things.",
    }

    def members(self) -> list[str]:
        return [role.name for role in self.options.roles] or list(self.usual_members)

    def role(self, seat: str) -> Role:
        role = super().role(seat)
        role.persona = role.persona or self.usual_members.get(seat, "")
        return role

    def head(self) -> SavedWork | None:
        """What has been merged so far."""
        merged = self.latest_work(kind="merge", status="completed", round__gte=self.run.first_round)
        return merged or self.run.result

    @property
    def last_round(self) -> int:
        return self.run.first_round + (self.options.rounds or self.usual_rounds) - 1

    def briefing(self, seat: str) -> str:
        others = ", ".join(each for each in self.members() if each != seat)
        return sections(self.card.prompt, BRIEFING.format(seat=seat, others=others))

    def begin(self) -> None:
        self.plan(self.news())

    def plan(self, news: str) -> None:
        self.open_batch("The members are planning.")
        for seat in self.members():
            message = sections(PLAN, news)
            self.ask(seat, "plan", Turn.Access.READS, message, sources=[source(self.head())])

    def after_plan(self, turns: list[Turn]) -> None:
        self.next_round(_said_by(turns, "plan"))

    def next_round(self, *context: str) -> None:
        self.run.round += 1
        message = sections(WORK, *context, self.news())
        self.open_batch(f"{self._which_round()}: the members are at work.")
        for seat in self.members():
            self.ask(seat, "work", Turn.Access.WRITES, message, sources=self._with_own_work(seat))

    def after_work(self, turns: list[Turn]) -> None:
        """A member that died keeps its half-done work on its own branch, for its next turn."""
        done = [source(turn.work, turn.seat) for turn in turns if turn.finished]
        self.open_batch(f"{self._which_round()}: merging and checking.")
        sources = [source(self.head()), *done]
        self.ask(OWN_SEAT, "merge", Turn.Access.CHECKS, sources=sources, checks=self.checks())

    after_resolve = after_work

    def after_merge(self, turns: list[Turn]) -> None:
        [merge] = turns
        self.keep_merged(merge.work)
        # Each resolution can clash with another, but a pass that lets nobody in is the last.
        first = self.turns(kind="merge", round=self.run.round).count() == 1
        if merge.conflicts and (first or len(merge.conflicts) < len(merge.sources) - 1):
            authors = ", ".join(merge.conflicts)
            self.open_batch(f"{self._which_round()}: conflicts have gone back to {authors}.")
            for seat in merge.conflicts:
                sources = self._with_own_work(seat)
                self.ask(seat, "resolve", Turn.Access.WRITES, RESOLVE, sources=sources)
            return
        reports = _said_by(list(self.turns(kind="work", round=self.run.round)), "report")
        message = sections(VOTE, reports, self._findings(self.run.round))
        self.open_batch(f"{self._which_round()}: the members are reviewing.")
        for seat in self.members():
            self.ask(seat, "vote", Turn.Access.READS, message, sources=[source(merge.work)])

    def own_work(self, seat: str) -> SavedWork | None:
        """Its latest, merged or not."""
        return self.latest_work(seat=seat, access=Turn.Access.WRITES)

    def keep_merged(self, work: SavedWork | None) -> None:
        self.run.result = work

    def read(self, turn: Turn) -> Any:
        return tagged_word(turn.summary, "vote", ["yes", "no"]) if turn.kind == "vote" else None

    def after_vote(self, turns: list[Turn]) -> None:
        objections = self._objections(turns)
        if not objections:
            self.agreed()
        elif self.run.round >= self.last_round:
            self.rest(State.LIMIT, f"The round limit was reached: {'; '.join(objections)}.")
        else:
            self.next_round(_said_by(turns, "review"), self._findings(self.run.round))

    def agreed(self) -> None:
        work = self.run.result
        checks = (
            "with green validation" if work and work.validation else "with no validation to run"
        )
        note = f"The vote was unanimous in round {self.run.round}, {checks}."
        self.rest(State.SUCCEEDED, note, deliver=True)

    def steps(self) -> list[str]:
        if self.run.state in (State.SUCCEEDED, State.LIMIT):
            return ["reject"]
        return ["message"]

    def follow_up_step(self) -> str:
        return self.steps()[0]

    def on_reject(self, said: Said) -> None:
        """Everything is kept, and the count of rounds starts again."""
        self.on_message(said)
        reviews = _said_by(list(self.turns(kind="vote", round=self.run.round)), "review")
        findings = self._findings(self.run.round)
        self.run.first_round = self.run.round + 1
        self.next_round(reviews, findings)

    def on_resume(self, said: Said) -> None:
        if self.was_built_on():  # The turns that were cut short would leave that out.
            self.run.first_round = self.run.round + 1
            self.next_round()
        else:
            super().on_resume(said)

    def details(self) -> dict[str, Any]:
        shown = list(self.turns(kind__in=["work", "merge", "vote"]))
        seats = list(dict.fromkeys(turn.seat for turn in shown if turn.seat != OWN_SEAT))
        votes: dict[int, dict[str, Turn]] = defaultdict(dict)
        merges = {turn.round: turn.work for turn in shown if turn.kind == "merge"}
        for turn in shown:
            votes[turn.round] |= {turn.seat: turn} if turn.kind == "vote" else {}
        rounds = [
            RoundOut(
                number=number,
                votes=[VoteOut.of(seat, cast.get(seat)) for seat in seats],
                validation=getattr(merges.get(number), "validation", "") or None,
            )
            for number, cast in votes.items()
        ]
        return {"members": seats, "rounds": rounds}

    def _which_round(self) -> str:
        return f"Round {self.run.round} of {self.last_round}"

    def _with_own_work(self, seat: str) -> list[dict[str, str]]:
        own = self.own_work(seat)
        return [source(self.head()), *([source(own, seat)] if own else [])]

    def _left_out(self, number: int) -> list[str]:
        """The members whose work of that round is not in the merge."""
        last_words: dict[str, bool] = {}
        for turn in self.turns(round=number, kind__in=["work", "resolve", "merge"]):
            if turn.kind == "merge":
                last_words |= dict.fromkeys(turn.conflicts, False)
            else:
                last_words[turn.seat] = turn.finished
        return [seat for seat, merged in last_words.items() if not merged]

    def _findings(self, number: int) -> str:
        work, left_out = self.head(), self._left_out(number)
        return sections(
            *(each.section for each in (repair.local_findings(work) if work else [])),
            f"The work of {', '.join(left_out)} is not merged yet." if left_out else "",
        )

    def _objections(self, votes: list[Turn]) -> list[str]:
        work = self.head()
        against = [
            f"{turn.seat} {'voted no' if turn.answer else 'gave no vote'}"
            for turn in votes
            if turn.answer != "yes"
        ]
        against += [f"the work of {seat} is not merged" for seat in self._left_out(self.run.round)]
        against += ["validation failed"] if work and work.validation == "failed" else []
        return against + (["your last message has not been heard"] if self.has_news() else [])


def _said_by(turns: list[Turn], what: str) -> str:
    return sections(*(f"## The {what} of {turn.seat}\n\n{quoted(turn)}" for turn in turns))
