"""Arguments and options that several commands have."""

from typing import Annotated, Any

import typer

MAX_PROMPT, MAX_MESSAGE = 1024 * 1024, 64 * 1024


def text_option(help: str, metavar: str = "TEXT", *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


SessionId = Annotated[str, typer.Argument(metavar="ID", help="A session, such as IS-101.")]
CardId = Annotated[str, typer.Argument(metavar="ID", help="A card, such as CY-101.")]
Prompt = Annotated[
    list[str] | None, typer.Argument(metavar="PROMPT", help="`-` reads standard input.")
]
Repo = Annotated[
    str | None, text_option("[default: this checkout's, or the preferred one]", "OWNER/NAME")
]
Branch = Annotated[str | None, text_option("Where to start. [default: the repo's own]", "NAME")]
Agent = Annotated[str | None, text_option("codex, claude, pi, gemini or one of yours.", "NAME")]
Model = Annotated[str | None, text_option("[default: the agent's own]", "NAME")]
Runtime = Annotated[str | None, text_option("container or crabbox.", "NAME")]
