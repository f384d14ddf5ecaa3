"""What a command is given: its user's console, a client, and ways to show what it finds."""

import json
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import typer

from admin_policy.origins import origin_of
from admin_policy.text import one_line
from crabfleet.cli.console import Console
from crabfleet.client.endpoints import Choices, Endpoint
from crabfleet.client.errors import Failure, Misuse

if TYPE_CHECKING:
    from crabfleet.client.api import Client

LONGEST_LINE = 2000


@dataclass
class Invocation:
    """One command line, from its parsing to its end."""

    console: Console
    endpoint: Endpoint | None = None
    """The SSH gateway sets this, and then no flag or variable has a say."""
    choices: Choices = field(default_factory=Choices)
    checkout: str = ""
    """From a CLI that calls by SSH: its checkout's addresses, one to a line."""
    json: bool = False
    no_input: bool = False
    cleanup: AsyncExitStack = field(default_factory=AsyncExitStack)


class Call(typer.Context):
    obj: Invocation
    passed_on: list[str]
    """What follows `--`, for a command that keeps it apart."""

    @property
    def console(self) -> Console:
        return self.obj.console

    @property
    def is_interactive(self) -> bool:
        console, declined = self.console, self.obj.no_input or self.obj.json
        return console.input_is_terminal and console.output_is_terminal and not declined

    @cached_property
    def client(self) -> "Client":
        return self.connect(self.obj.endpoint or self.obj.choices.endpoint())

    def connect(self, endpoint: Endpoint) -> "Client":
        from crabfleet.client.api import Client

        return self.obj.cleanup.push_async_exit(Client(endpoint))

    @property
    def site(self) -> str:
        """For links. An agent's address for the server means nothing outside its sandbox."""
        return "" if self.client.is_agent else self.client.endpoint.url

    def browse(self, url: str) -> None:
        """Only a web page, and only in the user's own browser."""
        if self.console.is_local and not self.obj.no_input and origin_of(url):
            typer.launch(url)

    def shown_as_json(self, document: object, *, indent: int | None = 2) -> bool:
        if self.obj.json:
            self.console.say(json.dumps(document, indent=indent))
        return self.obj.json

    def show(self, document: object, facts: dict[str, Any]) -> None:
        """The document for `--json`, or else a line for each fact that has a value."""
        if not self.shown_as_json(document):
            for name, value in facts.items():
                if value or value == 0:
                    self.console.say(f"{name}: {one_line(str(value), LONGEST_LINE)}")

    async def text_from(self, words: list[str] | None, name: str, limit: int) -> str:
        """The words, or standard input if they are just `-`."""
        if words != ["-"]:
            return " ".join(words or [])
        if self.console.input_is_terminal:
            raise Misuse(f"Give the {name} as arguments, or through a pipe.")
        received = bytearray()
        while data := await self.console.read():
            received += data
            if len(received) > limit:
                raise Failure(f"The {name} is longer than the limit of {limit // 1024} KiB.")
        return received.decode("utf-8-sig", errors="replace")

    async def repo(self, named: str | None) -> str | None:
        from crabfleet.client.checkout import Checkout, default_repo, full_name

        if named and named.strip():
            return await full_name(self.client, named)
        if self.console.is_local:
            return await default_repo(self.client, Checkout.around())
        root, *remotes = self.obj.checkout.split("\n")
        return await default_repo(self.client, Checkout(root, remotes) if root else None)
