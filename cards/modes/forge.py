"""From an interview to a spec, to an app that is verified and served, version by version."""

from typing import Any

from django.urls import reverse

from admin_policy.errors import BadInput
from admin_policy.models import Policy
from admin_policy.text import headline, sections
from cards.delivery import repair
from cards.models import Turn
from cards.modes import serving
from cards.modes.base import Said, State, source
from cards.modes.council import Council
from cards.modes.options import FORGE_ROLES, OWN_SEAT
from cards.modes.replies import Malformed, block_in, split_block
from cards.modes.schemas import ServingOut, VersionOut
from cards.modes.specs import InterviewReply, Question, Spec
from sessions.models import SavedWork, Workflow

INTERVIEWER = "You interview the person who wants this web app, and write its spec."
INTERVIEW = """\
Ask the one question that matters most now; five to eight are usually enough in all. Reply with a \
sentence at most, and then:

```json
{
  "spec": {"title": "", "description": "", "runtime": "", "ui": "",
           "inputs": [{"name": "", "description": ""}],
           "outputs": [{"name": "", "description": ""}],
           "steps": [{"name": "", "description": "", "needs": ["an input, or an earlier step"]}]},
  "question": {"text": "", "options": ["three or four"], "recommended": 1, "reason": ""}
}
```

In `spec`, give only the keys that change. Leave out `question` once the spec is complete."""
BUILD = f"""\
Build this app, or bring it into line with the spec. At the root it needs three scripts: \
`install.sh` installs what it needs, without root; `test.sh` runs its tests; `serve.sh` serves it \
on 127.0.0.1 at $PORT ({serving.PORT}), in the foreground, with `GET /health` answering 200. \
Crabfleet runs all three in a clean checkout. Keep the app's data under ~/data, and have git \
ignore whatever is installed or generated."""


class Forge(Council):
    """It builds as a council does, or else with one builder. Feedback always goes to that one."""

    usual_rounds = 8
    usual_members = {
        "architect": "You own the app's structure, its scripts and its pages.",
        "pipeline": "You own the steps that turn the inputs into the outputs.",
        "hardener": "You own the tests, and what happens on bad input.",
    }

    def members(self) -> list[str]:
        named = [role.name for role in self.options.roles if role.name not in FORGE_ROLES]
        return named or list(self.usual_members)

    def checks(self) -> list[str]:
        return [*serving.VERIFICATION, *Workflow.settings_of(self.card.repo).validation]

    def head(self) -> SavedWork | None:
        return super().head() or self._start()

    def own_work(self, seat: str) -> SavedWork | None:
        """Only for this build: an earlier one may be of a version that is no longer promoted."""
        return self.latest_work(
            seat=seat, access=Turn.Access.WRITES, round__gte=self.run.first_round
        )

    def briefing(self, seat: str) -> str:
        if seat == "interviewer":
            return sections(self.card.prompt, INTERVIEWER, self.chat_so_far())
        task = self.card.prompt if seat == "builder" else super().briefing(seat)
        return sections(task, self._spec_text())

    def begin(self) -> None:
        self.open_batch("The interviewer is thinking.")
        so_far = f"## The spec so far\n\n{self._spec().model_dump_json()}"
        message = sections(INTERVIEW, so_far, self.news())
        self.ask("interviewer", "interview", Turn.Access.READS, message)

    def read(self, turn: Turn) -> Any:
        if turn.kind != "interview":
            return super().read(turn)
        reply = block_in(turn.summary, InterviewReply)
        spec = reply.applied_to(self._spec())
        if not reply.question and (gap := spec.gap()):
            raise Malformed(f"it asks no question, though {gap}")
        return InterviewReply(spec=spec, question=reply.question).model_dump()

    def after_interview(self, turns: list[Turn]) -> None:
        [turn] = turns
        reply = InterviewReply.model_validate(turn.answer or {"spec": self._spec()})
        self.run.draft = reply.spec.model_dump()
        asked = reply.question.text if reply.question else ""
        words = sections(split_block(turn.summary)[0], asked, turn.error) or "The spec is ready."
        self.run.remarks.create(seat=turn.seat, text=words, heard=True)
        if asked or turn.error:
            self.rest(State.QUESTION, asked or f"{turn.error} Say something to go on.")
        else:
            self.rest(State.PROPOSAL, "The spec is ready for you to accept.")

    def on_answer(self, said: Said) -> None:
        """Between builds, it reopens the interview."""
        question, chosen = self._question(), ""
        if said.choice is not None:
            if not (question and 1 <= said.choice <= len(question.options)):
                raise BadInput("choice must be the number of one of the options")
            chosen = question.options[said.choice - 1]
        self.on_message(Said(sections(chosen, said.message), None))
        self.begin()

    def on_accept_spec(self, said: Said) -> None:
        self.run.agreed, self.run.draft = self.run.draft, None
        self.run.first_round = self.run.round + 1
        if self.options.council:
            self.plan(self._spec_text())
        else:
            self._build("build", self._spec_text(), self._start())

    def on_feedback(self, said: Said) -> None:
        self.on_message(said)
        self.run.first_round = self.run.round + 1
        self._build("change", "Change the app as the person asks.", self._start())

    def after_build(self, turns: list[Turn]) -> None:
        self.open_batch("Verifying the build.")
        sources = [source(turns[0].work)]
        self.ask(OWN_SEAT, "verify", Turn.Access.CHECKS, sources=sources, checks=self.checks())

    after_change = after_repair = after_build

    def after_verify(self, turns: list[Turn]) -> None:
        work, limit = turns[0].work, Policy.current().repair_rounds
        assert work
        findings = repair.local_findings(work)
        repairs = self.turns(kind="repair", round__gte=self.run.first_round).count()
        if not findings:
            self._release(work)
        elif repairs < limit:
            self._build("repair", repair.message_about(findings), work)
        else:
            self.rest(State.LIMIT, f"After {repairs} rounds of repair, {findings[0].title}.")

    def keep_merged(self, work: SavedWork | None) -> None:
        """Only a version is ever the result."""

    def agreed(self) -> None:
        work = self.head()
        assert work
        self._release(work)

    def steps(self) -> list[str]:
        run = self.run
        is_served = run.serve_wanted or (run.serving and run.serving.is_active)
        serve = ["stop_serving" if is_served else "serve"] if run.versions.exists() else []
        if run.state == State.WORKING:
            interviewing = self.turns(batch=run.batch, kind="interview").exists()
            return [*([] if interviewing else ["message"]), *serve]
        can_accept = run.draft and not self._spec().gap()
        return [
            *(["feedback"] if run.agreed and not run.draft else []),
            "answer",
            *(["accept_spec"] if can_accept else []),
            *(["promote", *serve] if serve else []),
        ]

    def can_resume(self) -> bool:
        return super().can_resume() and not self.was_built_on()

    def follow_up_step(self) -> str:
        return next((step for step in self.steps() if step in ("feedback", "answer")), "message")

    def on_promote(self, said: Said) -> None:
        """It is served, it is what approving delivers, and the next change starts from it."""
        version = self.run.versions.filter(number=said.choice or 0).first()
        if version is None:
            raise BadInput("choice must be the number of a version")
        self.run.draft = None
        self._promote(version.work, f"{version} is promoted.")

    def on_serve(self, said: Said) -> None:
        serving.serve(self.card, self.run)

    def on_stop_serving(self, said: Said) -> None:
        serving.stop(self.run)

    def details(self) -> dict[str, Any]:
        run, session = self.run, self.run.serving
        listening = session and session.is_live and serving.PORT in session.ports
        return super().details() | {
            "spec": self._spec() if run.draft or run.agreed else None,
            "question": self._question(),
            "versions": [
                VersionOut.of(each, run) for each in run.versions.select_related("work__session")
            ],
            "serving": session
            and ServingOut(
                session_id=session.key,
                status="provisioning" if run.serve_wanted else session.status,
                problem=session.problem,
                url=reverse("preview", args=[session.key, serving.PORT]) if listening else None,
            ),
        }

    def _start(self) -> SavedWork | None:
        """The promoted version, or until there is one, however far the building has come."""
        return self.run.result or self.latest_work(seat__in=[OWN_SEAT, "builder"])

    def _build(self, kind: str, message: str, start: SavedWork | None) -> None:
        self.run.round += 1
        self.open_batch(f"The builder is at work on a {kind}.")
        message = sections(message, self.news())
        self.ask("builder", kind, Turn.Access.WRITES, message, sources=[source(start)])

    def _release(self, work: SavedWork) -> None:
        changed = self.turns(kind="change", round__gte=self.run.first_round).exists()
        wish = self.run.remarks.filter(seat="", heard=True).last() if changed else None
        reason = headline(wish.text, 200) if wish else "Built from the spec"
        number = self.run.versions.count() + 1
        version = self.run.versions.create(number=number, work=work, reason=reason)
        if self.has_news():  # Said too late for this version.
            self.run.result, self.run.first_round = work, self.run.round + 1
            serving.serve(self.card, self.run)
            self._build("change", "Change the app as the person asks.", work)
        else:
            self._promote(work, f"{version} passed verification.")

    def _promote(self, work: SavedWork, note: str) -> None:
        self.run.result = work
        self.rest(State.SUCCEEDED, note)
        serving.serve(self.card, self.run)

    def _spec(self) -> Spec:
        return Spec.model_validate(self.run.draft or self.run.agreed or {})

    def _spec_text(self) -> str:
        return f"{BUILD}\n\n## The spec\n\n{self._spec().model_dump_json(indent=2)}"

    def _question(self) -> Question | None:
        turn = self.turns(batch=self.run.batch, kind="interview").first()
        asking = turn and turn.answer and self.run.state == State.QUESTION
        return InterviewReply.model_validate(turn.answer).question if turn and asking else None
