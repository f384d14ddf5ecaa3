"""Finding a workflow, and filling it in."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from yaml import ScalarNode

from admin_policy.errors import BadInput
from admin_policy.inputs import MAX_PROMPT_BYTES, clean_choice, clean_prompt
from admin_policy.models import Repo
from admin_policy.text import one_line
from cards.models import RepoTemplates
from sessions import front_matter
from sessions.front_matter import Problem
from sessions.workflow_file import SWITCHES

SLOT = "$ARGUMENTS"
KEYS = ("description", "argument-hint", "read-only")
# `argument-hint: [file] [line]` is common, and is no YAML.
BARE_HINT = re.compile(r"(?im)^(argument[-_]hint:)[ \t]*(\[.*)$")


@dataclass(frozen=True)
class Template:
    name: str
    description: str = ""
    hint: str = ""
    read_only: bool = False
    body: str = ""
    problem: str = ""

    def filled_with(self, arguments: str) -> str:
        if self.problem:
            raise BadInput(f"the workflow {self.name} cannot be used: {self.problem}")
        if self.hint.startswith("<") and not arguments:
            raise BadInput(f"the workflow {self.name} needs a prompt: {self.hint}")
        slots = self.body.count(SLOT)
        if slots * len(arguments) > MAX_PROMPT_BYTES:
            raise BadInput(f"the prompt is too long for the workflow {self.name}")
        text = self.body.replace(SLOT, arguments) if slots else f"{self.body}\n\n{arguments}"
        return clean_prompt(text)


def parse(file_name: str, text: str) -> Template:
    name = "-".join(one_line(file_name[: -len(".md")], 60).lower().split())
    try:
        settings, body = front_matter.split_front_matter(front_matter.decoded(text.encode()))
        root = front_matter.compose(BARE_HINT.sub(r"\1 |\n  \2", settings))
    except Problem as problem:
        return Template(name, problem=str(problem))
    values = {
        str(key.value).lower().replace("_", "-"): value.value
        if isinstance(value, ScalarNode)
        else "?"
        for key, value in front_matter.entries(root)
    }
    description, hint, switch = (one_line(values.get(key, ""), 200) for key in KEYS)
    if not body.strip():
        return Template(name, problem="it is empty, or larger than 32 KiB")
    if switch and switch.lower() not in SWITCHES:
        return Template(name, problem="read-only must be true or false")
    return Template(name, description, hint, SWITCHES.get(switch.lower(), False), body.strip())


@cache
def built_in() -> dict[str, Template]:
    paths = sorted(Path(__file__).with_name("built_in").glob("*.md"))
    return {path.stem: parse(path.name, path.read_text(encoding="utf-8")) for path in paths}


def own_templates(repo: Repo) -> dict[str, Template]:
    files = RepoTemplates.objects.filter(repo=repo).values_list("files", flat=True).first() or {}
    return {(each := parse(name, text)).name: each for name, text in files.items()}


def templates_for(repo: Repo | None) -> dict[str, Template]:
    """Ours keep their names, so that one that is read-only is so in every repo."""
    return (own_templates(repo) if repo else {}) | built_in()


def find(name: str | None, repo: Repo) -> Template:
    templates = templates_for(repo)
    wanted = (name or "").strip().removeprefix("/")
    return templates[clean_choice(wanted, "workflow", sorted(templates))]
