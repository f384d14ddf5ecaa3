"""One authenticated request to the REST API, as a route sees it."""

import math
from functools import cached_property
from urllib.parse import urlencode

from tests.support.github.refusals import found


class Call:
    def __init__(self, github, token, path, query, parameters, body):
        self.github, self.token, self.account = github, token, github.accounts.get(token)
        self.path, self.query, self.parameters, self.body = path, query, parameters, body
        self.reply_headers = {}

    @cached_property
    def repo(self):
        name = "{owner}/{repo}".format(**self.parameters)
        return found(self.github.repos.get(name.lower()))

    @property
    def issue(self):
        everything = self.repo.issues | self.repo.pulls
        return found(everything.get(int(self.parameters["issue_number"])))

    @cached_property
    def pull(self):
        pull = found(self.repo.pulls.get(int(self.parameters["pull_number"])))
        pull.follow_branches()
        return pull

    def positive(self, name, default):
        text = self.query.get(name, "")
        return (text.isdecimal() and int(text)) or default

    def page(self, items):
        items = list(items)
        size, page = min(self.positive("per_page", 30), 100), self.positive("page", 1)
        last = math.ceil(len(items) / size)
        pages = {"prev": page - 1, "first": 1} if page > 1 else {}
        if page < last:
            pages |= {"next": page + 1, "last": last}
        if pages:
            self.reply_headers["Link"] = ", ".join(
                f"<{self.github.url}{self.path}?{urlencode(self.query | {'page': number})}>; "
                f'rel="{relation}"'
                for relation, number in pages.items()
            )
        return items[(page - 1) * size : page * size]

    def listed(self, items):
        """A page of the issues or pull requests in the asked state, by default newest first."""
        state = self.query.get("state", "open")
        chosen = [item for item in items if state in ("all", item.state)]
        newest_first = self.query.get("direction") != "asc"
        return self.page(sorted(chosen, key=lambda item: item.number, reverse=newest_first))
