"""Typer, extended so that the flags common to all commands may stand anywhere on the line."""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, TypeVar

import typer
from typer._click import Command as BaseCommand
from typer._click import Context, Parameter
from typer.core import TyperCommand, TyperGroup

from crabfleet.cli.calls import Call

Function = TypeVar("Function", bound=Callable[..., Any])

REMOTE_FLAGS = ("json", "plain", "no_input", "version", "checkout")


def _remember(ctx: typer.Context, param: typer.CallbackParam, value: Any) -> None:
    if not value or ctx.resilient_parsing:
        return
    if param.name == "version":
        from importlib.metadata import version

        typer.echo(f"crabfleet {version('crabfleet')}")
        raise typer.Exit
    if param.name in REMOTE_FLAGS:
        setattr(ctx.obj.console if param.name == "plain" else ctx.obj, param.name, value)
    else:
        setattr(ctx.obj.choices, str(param.name), value.strip())


def _flag(name: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(
        name,
        help=help,
        hidden=not help,
        metavar=metavar,
        callback=_remember,
        expose_value=False,
        show_default=False,
    )


def _common_flags(
    json: Annotated[bool, _flag("--json", "Print JSON.")] = False,
    plain: Annotated[bool, _flag("--plain", "Print no colours.")] = False,
    no_input: Annotated[bool, _flag("--no-input", "Never ask, attach or open a browser.")] = False,
    version: Annotated[bool, _flag("--version", "Print the version.")] = False,
    checkout: Annotated[str, _flag("--checkout", "")] = "",
    api: Annotated[str, _flag("--api", "The server. [$CRABFLEET_API_URL]", "URL")] = "",
    data_dir: Annotated[
        str, _flag("--data-dir", "This machine's server's data. [$CRABFLEET_DATA_DIR]", "DIR")
    ] = "",
    ssh_host: Annotated[
        str, _flag("--ssh-host", "An SSH gateway to use. [$CRABFLEET_SSH_HOST]", "HOST")
    ] = "",
    token: Annotated[
        str, _flag("--token", "Yours, or with --fingerprint a gateway's. [$CRABFLEET_TOKEN]", "T")
    ] = "",
    fingerprint: Annotated[
        str, _flag("--fingerprint", "A linked SSH key. [$CRABFLEET_SSH_FINGERPRINT]", "F")
    ] = "",
    agent_id: Annotated[
        str, _flag("--agent-id", "Act as this session. [$CRABFLEET_SESSION_ID]", "ID")
    ] = "",
    agent_token: Annotated[
        str, _flag("--agent-token", "That session's token. [$CRABFLEET_AGENT_TOKEN]", "T")
    ] = "",
) -> None:
    """Only its signature is used."""


@cache
def common_flags() -> list[Parameter]:
    holder = typer.Typer(add_completion=False)
    holder.command()(_common_flags)
    return typer.main.get_command(holder).params


class TakesCommonFlags(BaseCommand):
    context_class = Call

    def parse_args(self, ctx: Context, args: list[str]) -> list[str]:
        ctx.meta["words"] = {word.partition("=")[0] for word in args}
        return super().parse_args(ctx, args)

    def get_params(self, ctx: Context) -> list[Parameter]:
        """A common flag is parsed only if it is on the line, as that can mean loading pydantic."""
        words = ctx.meta.get("words", set())
        is_remote = ctx.obj and not ctx.obj.console.is_local
        lists_all = ctx.resilient_parsing or ctx.meta.get("helping")
        flags = [flag for flag in common_flags() if flag.name in REMOTE_FLAGS or not is_remote]
        return [
            each
            for each in super().get_params(ctx) + flags
            if each.expose_value or lists_all or words.intersection(each.opts)
        ]

    def get_help(self, ctx: Context) -> str:
        ctx.meta["helping"] = ctx.parent is None
        return super().get_help(ctx)


class Group(TakesCommonFlags, TyperGroup):
    pass


class Command(TakesCommonFlags, TyperCommand):
    pass


class PassingOn(Command):
    """What follows `--` is kept apart from the command's own arguments."""

    def parse_args(self, ctx: Context, args: list[str]) -> list[str]:
        assert isinstance(ctx, Call)
        end = args.index("--") if "--" in args else len(args)
        ctx.passed_on = args[end + 1 :]
        return super().parse_args(ctx, args[:end])


class Commands(typer.Typer):
    def __init__(self, help: str | None = None, *, completes: bool = False) -> None:
        super().__init__(
            cls=Group,
            help=help,
            no_args_is_help=True,
            add_completion=completes,
            rich_markup_mode=None,  # Rich takes longer to load than all the rest.
            context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
        )

    def command(self, name: str | None = None, **options: Any) -> Callable[[Function], Function]:
        return super().command(name, **{"cls": Command, **options})
