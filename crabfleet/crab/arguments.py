"""The command line. It is argparse because Typer takes 40 ms longer to import."""

import argparse
from typing import Any, NoReturn

from crabfleet.crab.errors import Misused

COMMANDS = {
    "enter": "Enter a repo: take on its tools and start its heartbeat.",
    "leave": "Leave the current repo, or the one named.",
    "list": "List the repos in a folder.",
    "whoami": "Show the current repo and the tools in reach.",
    "inspect": "Show what a repo declares, without entering it.",
    "tool": "Run a tool.",
    "watch": "Keep pulling a repo's outputs and health.",
    "follow": "Borrow a repo's tools, without entering it.",
    "status": "Show the health of entered and watched repos.",
    "completions": "Print the completion script for a shell.",
}
SHELLS = ("bash", "zsh", "fish")
MAX_TIMEOUT = 24 * 3600


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Misused(f"{message}; see `{self.prog} --help`")


def take_json_flag(words: list[str]) -> tuple[bool, list[str]]:
    """`--json` is ours wherever it stands, up to a `--`."""
    end = words.index("--") if "--" in words else len(words)
    return "--json" in words[:end], [word for word in words[:end] if word != "--json"] + words[end:]


def parse(words: list[str]) -> dict[str, Any]:
    parser = _Parser(prog="crab", description="Step into a repo, use its tools, and step out.")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    of = {
        name: commands.add_parser(name, help=about, description=about)
        for name, about in COMMANDS.items()
    }
    for each in parser, *of.values():
        each.add_argument(
            "--json", action="store_true", default=argparse.SUPPRESS, help="print one JSON object"
        )
    repo: dict[str, Any] = {"metavar": "REPO", "help": "a path, or a repo's name"}
    for name in "enter", "inspect":
        of[name].add_argument("repo", nargs="?", default=".", **repo)
    of["leave"].add_argument("repo", nargs="?", **repo)
    for name in "watch", "follow":
        of[name].add_argument("repo", **repo)
        of[name].add_argument("--stop", action="store_true", help="stop doing so")
    of["list"].add_argument("folder", nargs="?", default=".", metavar="FOLDER")
    of["tool"].usage = "crab tool [--json] [--timeout SECONDS] NAME [--] [ARGS ...]"
    of["tool"].add_argument(
        "--timeout", type=_seconds, metavar="SECONDS", help="default: 30, or 10 for HTTP"
    )
    of["tool"].add_argument(
        "words", nargs=argparse.REMAINDER, metavar="NAME", help="a tool, or REPO/TOOL"
    )
    of["completions"].add_argument("shell", type=str.lower, choices=SHELLS)
    of["completions"].add_argument("--names", choices=("tools", "repos"), help=argparse.SUPPRESS)
    options = vars(parser.parse_args(words or ["--help"]))
    if options["command"] == "tool":
        given = options.pop("words")
        # The first `--` is ours only if it leads the arguments or shields a `--json`.
        if "--" in given[:2] or "--json" in given:
            given.remove("--")
        if not given:
            of["tool"].error("name the tool to run")
        options |= {"name": given[0], "arguments": given[1:]}
    return options


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) <= MAX_TIMEOUT:
        raise argparse.ArgumentTypeError(f"must be above 0 and at most {MAX_TIMEOUT}")
    return float(text)
