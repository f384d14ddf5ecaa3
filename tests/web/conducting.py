"""Playing the host's part for a card that has a mode."""

import hashlib
import json

from sessions.wire.job import Outcome
from sessions.wire.orders import Order
from sessions.wire.reports import ChangedFile, Changes, Result

BASE = "a" * 40


def fenced(value, words="Here it is."):
    return f"{words}\n```json\n{json.dumps(value)}\n```"


class Conducted:
    def __init__(self, person, host, mode, **fields):
        self.person, self.host = person, host
        self.key = person.write_card(mode=mode, **fields)
        self.act("start")

    def act(self, action, **fields):
        return self.person.act(self.key, action, **fields)

    def refusal(self, action, **fields):
        path = f"/api/cards/{self.key}/actions"
        response = self.person.send("post", path, action=action, **fields)
        assert response.status_code in (400, 409)
        return response.json()["error"]

    @property
    def card(self):
        return self.person.card(self.key)

    @property
    def state(self):
        return self.card["modeState"]

    def at_work(self):
        """The session of each seat that has one."""
        turns = self.state["turns"]
        return {t["seat"]: t["sessionId"] for t in turns if t["status"] in ("leasing", "running")}

    def order(self, seat):
        return Order.model_validate_json(self.host.order(self.at_work()[seat]).content)

    def end(self, seat, summary="Done.", **fields):
        """Returns the commit that it saved."""
        return self.end_session(self.at_work()[seat], summary, **fields)

    def end_all(self, summary="Done.", **fields):
        return [self.end_session(each, summary, **fields) for each in self.at_work().values()]

    def end_session(
        self, session, summary="", ending="finished", paths=("a.txt",), lines=1, **rest
    ):
        commit = hashlib.sha1(session.encode()).hexdigest()
        changes = Changes(
            base_commit=BASE,
            start_commit=BASE,
            head_commit=commit,
            files=[ChangedFile(path=path, status="added", additions=lines) for path in paths],
            file_count=len(paths),
            additions=lines * len(paths),
            deletions=0,
        )
        outcome = Outcome(ending, summary=summary, thread_id="0123abcd", **rest)
        self.host.report(session, result=Result(outcome=outcome, changes=changes))
        return commit

    def page(self):
        response = self.person.get(f"/app/cards/{self.key}")
        assert response.status_code == 200
        return response.text


def commits(order):
    return [source["commit"] for source in order.job.sources]
